"""Galaxy mocks made on demand, in simulated halos or in those of the user."""
