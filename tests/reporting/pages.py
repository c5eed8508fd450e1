"""A written page, as a browser would read it."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import soundfile

HOSTILE = ["=cmd()", "<b>x</b>", "$\\bad{$", "<script>alert(1)</script>"]


class Page(HTMLParser):
    """`tables` holds the rows of cells under each heading."""

    def __init__(self, folder, name="report.html"):
        super().__init__()
        self.tags, self.addresses, self.tables, self._tag = set(), [], {}, None
        self.text = Path(folder, name).read_text("utf-8")
        self.feed(self.text)
        self.titles = list(self.tables)
        self.figures = [ElementTree.fromstring(content) for content in self._files("image/svg+xml")]
        self.sounds = [soundfile.read(io.BytesIO(content)) for content in self._files("audio/mpeg")]

    def _files(self, media_type):
        prefix = f"data:{media_type};base64,"
        return [base64.b64decode(found[len(prefix) :]) for found in self.addresses if found.startswith(prefix)]

    def drawn(self, number):
        """The texts in one figure."""
        return [element.text for element in self.figures[number].iter("{http://www.w3.org/2000/svg}text")]

    def handle_starttag(self, tag, attributes):
        self._tag = tag
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        if tag == "tr":
            self._rows.append([])

    def handle_endtag(self, tag):
        self._tag = None

    def handle_data(self, data):
        if self._tag == "h2":
            self._rows = self.tables[data] = []
        if self._tag in ("td", "th"):
            self._rows[-1].append(data)
