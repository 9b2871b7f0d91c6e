"""How a result shows in a notebook."""

import base64
import re


def in_a_notebook(report: str, picture: bytes) -> str:
    """The headline of a report, above its main plot."""
    headline = "".join(re.findall(r'(?s)<p class="answer">.*?</p>', report)[:1])
    source = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    return f'{headline.replace("</span>", "</span><br>")}<img alt="The main plot" src="{source}">'
