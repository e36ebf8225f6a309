"""The reconstruction and the generator teach each other views that no camera recorded."""
