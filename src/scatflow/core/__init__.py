"""Types, priors, seeds and errors that every layer shares."""
