"""All that prediction needs. Each saved model bundles a copy, so imports must be relative."""
