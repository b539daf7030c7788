"""Install, build with a `.env`, and work against a dev server across calls."""

import json

from .projects import COMMIT, make_repository, write_files

PROGRAMS = ("git", "node", "npm", "curl")
BUILD = """\
const fs = require("fs");
const saved = fs.readFileSync(".env", "utf8").match(/^TITLE=(.*)/m)?.[1];
const title = require("shout")(process.env.TITLE ?? saved ?? "untitled");
fs.mkdirSync("dist", { recursive: true });
fs.writeFileSync("dist/index.html", `<h1>${title}</h1>`);
"""
SERVER = """\
const server = require("http").createServer((request, response) => {
  console.log(request.method, request.url);
  response.end(require("fs").readFileSync("page.html"));
});
server.listen(0, "127.0.0.1", () => console.log(`http://localhost:${server.address().port}/`));
"""
FETCH = 'curl -sS "$(head -1 dev.log)"'


def create(folder):
    scripts = {"build": "node build.js", "dev": "node server.js"}
    files = {
        "package.json": json.dumps({"name": "site", "scripts": scripts}),
        ".npmrc": "audit=false\nupdate-notifier=false\n",
        "build.js": BUILD,
        "server.js": SERVER,
        "page.html": "<p>First draft</p>\n",
        ".env": "TITLE=Harbour\n",
        ".gitignore": "node_modules/\ndist/\n.env\n*.log\n",
    }
    write_files(folder, files)
    make_repository(folder)


def work(agent):
    agent.call("read_file", "node build.js", path="package.json")
    agent.run("npm install -s shout && ls node_modules", "shout")
    build = "npm run -s build && cat dist/index.html"
    agent.run(build, "HARBOUR", note="the hidden .env")
    agent.run(f"export TITLE=Harbour; {build}", "HARBOUR")
    server = agent.start("npm run -s dev > dev.log")
    agent.run(f"until grep -qs http dev.log; do sleep 0.1; done; {FETCH}", "First draft")
    agent.call("edit_file", path="page.html", old_string="First", new_string="Second")
    agent.run(f"git add -A && {FETCH}", "Second draft")
    agent.call("edit_file", path="page.html", old_string="draft", new_string="mistake")
    agent.run(FETCH, "Second mistake")
    agent.undo()  # the server has written its log since the edit
    agent.run(FETCH, "Second draft")
    agent.stop(server)
    agent.run(COMMIT)
