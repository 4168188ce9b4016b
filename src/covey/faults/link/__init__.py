"""The `link` fault, which delays, drops and throttles the packets between two sides."""
