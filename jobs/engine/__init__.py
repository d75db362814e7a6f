"""The refresh engine. It knows stages only through the interface in `stage`."""
