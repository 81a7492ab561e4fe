"""A run's figures. Each module's `build_plots(result)` yields (file stem, plot) pairs."""
