"""Opens every page under a folder of results in Chromium, and lists its faults.

It needs `playwright`, and `chromium` on the PATH. A picture of each page is left beside it.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

FAULTS = """() => {
  const parts = [...document.querySelectorAll("h1, h2, p, img, figcaption, td, th, summary")];
  const boxes = parts.map(part => part.getBoundingClientRect()), faults = [];
  const share = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]) > 1;
  for (const image of document.images) if (!image.naturalWidth) faults.push(`broken: ${image.alt}`);
  if (document.documentElement.scrollWidth > innerWidth) faults.push("wider than the window");
  boxes.forEach((a, i) => boxes.slice(0, i).forEach(b => {
    if (share(a, b, "left", "right") && share(a, b, "top", "bottom"))
      faults.push(`overlaps: ${parts[i].outerHTML.slice(0, 60)}`);
  }));
  return faults;
}"""


def faults(browser, path, width):
    page, requests = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.screenshot(path=path.with_name(f"{path.stem}-{width}.png"), full_page=True)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    found = page.evaluate(FAULTS)
    page.close()
    return found + [url for url in requests if url != path.as_uri() and url[:5] != "data:"]


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    pages = sorted(Path(sys.argv[1]).resolve().rglob("*.html"))
    wrong = {(path, w): faults(browser, path, w) for path in pages for w in (1200, 420)}
for (path, width), found in wrong.items():
    print(f"{path.parent.name}/{path.name} at {width} px: {found or 'no fault'}")
sys.exit(not pages or any(wrong.values()))
