"""A small shop with real producers and consumers, on brokers that the demo starts for itself."""
