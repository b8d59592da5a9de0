"""Galaxy mocks: gravity, halos, their occupation, and the view of a box or a survey."""
