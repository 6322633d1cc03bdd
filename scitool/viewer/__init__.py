"""The local page: a server on loopback, what it may show, and the page's own files in `page/`."""
