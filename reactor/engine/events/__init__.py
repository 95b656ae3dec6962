"""From sources and webhook deliveries to stored events and matches."""
