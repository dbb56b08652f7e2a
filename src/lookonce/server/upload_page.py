"""Renders the upload page, with its Content Security Policy."""

import base64
import hashlib
import re

from lookonce.reports.page import get_css_color, render_template

COLOR_COUNT = 100  # class ids beyond this reuse the colors


def render_upload_page(default_score: float) -> tuple[str, dict[str, str]]:
    """Return the page's HTML and its response headers.

    The policy allows only the page's own script, connections only to this server, and no framing.
    """
    class_colors = [get_css_color(class_id) for class_id in range(COLOR_COUNT)]
    html = render_template("upload.html", score=default_score, class_colors=class_colors)
    [script] = re.findall(r"<script>(.*?)</script>", html, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data: blob:; connect-src 'self'; frame-ancestors 'none'"
    )
    return html, {"Content-Security-Policy": policy}
