"""What the user declares: settings, recipes, benchmarks and the lock file."""
