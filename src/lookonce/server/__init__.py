"""The HTTP server, a thin layer over Detector."""

from lookonce.core.errors import require_extra

require_extra("serve", "the server")
