"""The bundled surround-view models: their backbone, their training, and the study that measures them."""
