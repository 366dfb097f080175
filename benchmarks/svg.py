"""What the charts share."""

INK, GRID = "#222222", "#dddddd"


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = INK) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def page(width: int, height: int, title: str, parts: list[str]) -> str:
    opening = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" style="font: 11px sans-serif">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(width / 2, 14, title),
    ]
    return "\n".join([*opening, *parts, "</svg>\n"])
