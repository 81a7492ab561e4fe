"""One job: from its config to a tracked run."""
