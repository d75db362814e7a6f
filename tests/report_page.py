import base64
from collections import defaultdict
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    """A report's text, tags and addresses, and each panel's figure, table and query."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.addresses = "", set(), []
        self.figures, self.tables, self.queries = {}, defaultdict(list), defaultdict(str)
        self._panel = self._inside = None
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes, self._inside = dict(attributes), tag
        self.tags.add(tag)
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "article":
            self._panel = attributes["id"]
        elif tag == "img":
            drawing = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.figures[self._panel] = drawing
        elif tag == "tr":
            self.tables[self._panel].append([])
        elif tag in ("td", "th"):
            self.tables[self._panel][-1].append("")

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        self.text += data
        if self._inside == "pre":
            self.queries[self._panel] += data
        elif self._inside in ("td", "th"):
            self.tables[self._panel][-1][-1] += data

    def labels(self, panel):
        return [its.text for its in self.figures[panel].iterfind(".//{*}text")]
