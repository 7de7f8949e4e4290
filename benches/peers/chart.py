"""Draws docs/images/speed.svg from the first table of docs/performance.md."""

import math
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
ROW = re.compile(r"^\| ([a-z-]+) \| (\S+) \|.*\| ([\d.]+)× \|$", re.MULTILINE)
LEFT, DECADE, LINE = 220, 250, 17


def main() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text())
    bottom = 34 + LINE * len(rows)
    parts = [f'<text x="{LEFT}" y="18" font-size="14">Times faster than the fastest peer</text>']
    for tick in (1, 2, 5, 10, 20, 50):
        x = LEFT + DECADE * math.log10(tick)
        parts.append(f'<path d="M{x:.0f} 28V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x:.0f}" y="{bottom + 14}" text-anchor="middle">{tick}×</text>')
    for at, (suite, case, ratio) in enumerate(rows):
        y = 32 + LINE * at
        end = LEFT + DECADE * math.log10(max(float(ratio), 1))
        parts.append(f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{suite}: {case}</text>')
        parts.append(f'<path d="M{LEFT} {y + 7}H{end:.0f}" stroke="#0072b2" stroke-width="12"/>')
        parts.append(f'<text x="{end + 5:.0f}" y="{y + 11}">{ratio}</text>')
    size = f'width="700" height="{bottom + 24}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    (DOCS / "images/speed.svg").write_text("\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
