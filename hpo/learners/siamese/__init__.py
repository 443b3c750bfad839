"""The paper's network as a learner. Only this package and the fronts know of `oneshot`."""
