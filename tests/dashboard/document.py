"""A response's HTML as a tree that can be searched."""

from html.parser import HTMLParser

_VOID = {"br", "hr", "img", "input", "link", "meta", "wbr"}


class Element:
    def __init__(self, tag, attrs):
        self.tag, self.attrs, self.children = tag, attrs, []

    def __getitem__(self, name):
        return self.attrs[name]

    def all(self, tag=None, /, **wanted):
        """`all("a", aria_current=True)`: True asks only that the attribute be there."""
        wanted = {name.rstrip("_").replace("_", "-"): value for name, value in wanted.items()}
        return [
            element
            for element in self._descendants()
            if tag in (None, element.tag) and all(element._has(*pair) for pair in wanted.items())
        ]

    def one(self, tag=None, /, **wanted):
        [found] = self.all(tag, **wanted)
        return found

    @property
    def text(self):
        return " ".join(self.source.split())

    @property
    def source(self):
        """Its text with the spaces as they are."""
        return "".join(one if isinstance(one, str) else one.source for one in self.children)

    def _has(self, name, value):
        if name not in self.attrs or value is True:
            return name in self.attrs
        return value in self[name].split() if name == "class" else self[name] == value

    def _descendants(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child._descendants()


class _Parser(HTMLParser):
    def __init__(self, root):
        super().__init__()
        self.open = [root]

    def handle_starttag(self, tag, attrs):
        element = Element(tag, {name: value or "" for name, value in attrs})
        self.open[-1].children.append(element)
        if tag not in _VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        if any(element.tag == tag for element in self.open):
            while self.open.pop().tag != tag:
                continue

    def handle_data(self, data):
        self.open[-1].children.append(data)


class Document(Element):
    def __init__(self, response):
        super().__init__("", {})
        self.response, self.html = response, response.content.decode()
        _Parser(self).feed(self.html)

    @property
    def jobs(self):
        """The ids in the list of jobs, from the top."""
        ids = (row["id"].partition("-") for row in self.all("tr", id=True))
        return [int(number) for kind, _, number in ids if kind == "job"]

    def rows(self, caption):
        """Each row of a table, as its cells by heading."""
        cells = (
            row.all("td", data_label=True)
            for table in self.all("table", aria_label=caption)
            for row in table.all("tr")
        )
        return [{cell["data-label"]: cell for cell in row} for row in cells if row]

    def column(self, caption, heading):
        return [row[heading].text for row in self.rows(caption)]

    @property
    def tabs(self):
        links = self.one("nav", aria_label="States").all("a")
        return dict(link.text.rsplit(" ", 1) for link in links)

    def button(self, action, having=""):
        """Where the first such button posts."""
        urls = (button["formaction"] for button in self.all("button", formaction=True))
        return next(url for url in urls if f"/actions/{action}/" in url and having in url)

    @property
    def fields(self):
        """What the question's form would send."""
        form = self.one("form", class_="bus-question")
        sent = {area["name"]: [area.source] for area in form.all("textarea")}
        for select in form.all("select"):
            options = select.all("option")
            chosen = [one for one in options if "selected" in one.attrs] or options
            sent[select["name"]] = [chosen[0]["value"]]
        for field in form.all("input", name=True):
            is_box = field.attrs.get("type") == "checkbox"
            if not is_box or "checked" in field.attrs:
                sent.setdefault(field["name"], []).append(field.attrs.get("value", "on" * is_box))
        return sent
