"""Drives the example `browser` in headless Chromium, and leaves a screenshot in its build folder."""

import functools
import shutil
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from onnx import parser
from playwright.sync_api import expect, sync_playwright

folder = Path(sys.argv[1])
model = parser.parse_model(
    '<ir_version: 8, opset_import: ["": 17]> net (float[N, 2] x) => (float[N, 1] y)'
    "<float[2, 1] w = {3, 4.5}> { y = MatMul(x, w) }"
)
model.graph.input[0].name = model.graph.node[0].input[0] = "<b>x</b>"

server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder))
threading.Thread(target=server.serve_forever, daemon=True).start()

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.on("pageerror", lambda error: print(error))
    page.goto(f"http://127.0.0.1:{server.server_port}")
    expect(page.locator("#status")).to_contain_text("Step 1500: loss 0.0", timeout=120_000)

    def pick(content: bytes) -> None:
        page.set_input_files("#file", {"name": "net.onnx", "mimeType": "application/octet-stream", "buffer": content})

    pick(b"This is no model.")
    expect(page.locator("#report")).to_contain_text("ONNX")
    pick(model.SerializeToString())
    expect(page.locator("#report")).to_contain_text("7.5")
    expect(page.locator("#report")).to_contain_text("input <b>x</b>: float32 [N, 2]")
    page.screenshot(path=folder / "screenshot.png", full_page=True)
print("browser: it trains, and runs an ONNX file")
