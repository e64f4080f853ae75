"""From files to clean bars, features, labels and splits; scoring a forecast; the simulator."""
