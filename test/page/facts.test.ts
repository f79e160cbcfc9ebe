import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { hold, shell, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { PHONE, row, sharedPage } from "./browser.ts";

const world = sharedWorld({ files: { ".gitignore": "*.log\n", "notes.txt": "notes\n" } });
const ui = sharedPage(world);
const { sees, misses, click, press, choose } = ui;
const { script, spawn } = world;
const worktree = true;
const FAILURE = { status: 400, error: "The request is not valid." };

test("work that goes to a branch says so, keeps a refused commit message, and can still be merged", async () => {
  await spawn("logger", script(shell("echo x > run.log")), { worktree });
  await spawn("shipper", script(shell("echo x | tee shipped.txt > run.log")), { worktree });
  const page = await ui.open({ hash: "#shipper" });
  await sees(row("logger"), "completed");
  await press("2");
  await sees("#evidence", /run\.log nothing to merge.*shipped\.txt unmerged/);
  const commit = async (branch, message) => {
    await click("Merge to branch");
    await page.getByRole("textbox", { name: "Branch" }).fill(branch);
    if (message) await page.getByRole("textbox", { name: "Commit message" }).fill(message);
    await ui.confirm();
  };
  await commit("no spaces", "Ship it");
  await sees(".said .bad", "does not accept");
  await commit("feature");
  await sees("#evidence", "shipped.txt on feature");
  expect(world.git("log", "-1", "--format=%s", "feature").trim()).toBe("Ship it");
  await page.reload();
  await sees("#pane header", /Merge to branch.*committed to feature/);
  await click("Merge");
  await ui.confirm();
  await press("2");
  await sees("#evidence", /run\.log nothing to merge.*shipped\.txt merged/);
  await choose("logger");
  await choose("shipper");
  expect(await ui.texts(".said .callout")).toEqual([]);
});

test("the stages say whether work landed by itself", async () => {
  const options = { verify: "true", merge: true };
  await spawn("doubted", script(write("a.js", "// @ts-ignore\n")), options);
  await spawn("clean", script(write("b.js", "b\n")), options);
  await ui.open({ hash: "#doubted" });
  await sees("#stages .waiting", "landing");
  await choose("clean");
  await sees("#stages .good", "landing");
  await press("2");
  await sees("#evidence", /Merged into your files.*b\.js merged/);
});

test("a removed agent keeps its outcome, and names all that was kept of it", async () => {
  const steps = [shell("echo more >> notes.txt; git stash; echo x | tee kept.txt > run.log"), FAILURE];
  await spawn("gone", script(...steps), { worktree });
  const page = await ui.open();
  await click("Remove");
  await ui.confirm();
  await sees(".branch");
  await page.reload();
  await sees("#pane", /failed, removed.*not valid/s);
  const [branch, stash, folder] = await ui.texts(".branch");
  const kept = [world.git("show", `${branch}:kept.txt`), world.git("show", `${stash}:notes.txt`)];
  expect([...kept.map((text) => text.trim()), existsSync(`${folder}/run.log`)]).toEqual(["x", "notes\nmore", true]);
});

test("a diff past its limit still lists and counts every file", async () => {
  await spawn("bulk", script(shell("seq 400000 > big.txt; echo x > small.txt")), { worktree });
  await ui.open();
  await sees("#name", "bulk");
  await press("3");
  await sees(".line.added", "x");
  expect(await ui.texts(".file > summary")).toEqual(["big.txtnewtoo long to show+400000 −0", "small.txtnew+1 −0"]);
});

test("no text is changed or lost: a retried brief, names in Markdown, a draft, and keys after a button", async () => {
  const brief = `Start ${"a long brief ".repeat(3000)}end`;
  world.model.otherwise = FAILURE;
  await spawn("writer", brief);
  const reply = "See pkg/__init__.py, __main__.py, src/**/*.ts and lib/**/*.js. **Done.**";
  world.model.otherwise = reply;
  const page = await ui.open();
  await click("Retry");
  await sees(".reply", "See pkg/__init__.py, __main__.py, src/**/*.ts and lib/**/*.js. Done.");
  expect(world.seen().prompt).toEndWith(brief);
  await page.keyboard.type("x first");
  await click("Send");
  await page.waitForFunction(() => document.querySelector("#message").value === "");
  await page.keyboard.type("x second");
  await page.reload();
  await click("Raw");
  await sees(".reply", reply);
  expect(await page.inputValue("#message")).toBe("x second");
});

test("a file that was set aside can be allowed", async () => {
  const step = shell("echo x > 'a stray.txt'");
  await spawn("strayer", script(step), { own: ["*.md"] });
  expect(world.exists("a stray.txt")).toBe(false);
  const page = await ui.open();
  await page.getByRole("button", { name: /^Allow .*a stray\.txt/ }).click();
  await ui.type(script(step, "Did it."));
  await press("Enter");
  await sees("#frames", /Did it\..*completed/s);
  expect(world.exists("a stray.txt")).toBe(true);
});

test("a link shows its agent's row or says that there is none, and on a phone Back leads to the list", async () => {
  await spawn("gate", script(hold()), { background: true });
  const each = Array.from({ length: 30 }, (_, index) => `${index}`);
  await spawn("worker", "Later {item}", { each, after: ["gate"], background: true });
  const rowIsInSight = () =>
    ui.page.waitForFunction(() => {
      const [list, chosen] = ["#fleet", "#fleet [aria-current=true]"].map((each) =>
        document.querySelector(each)?.getBoundingClientRect(),
      );
      return chosen?.height && chosen.top >= list.top && chosen.bottom <= list.bottom;
    });
  const wide = await ui.open({ hash: "#worker-25" });
  await sees("#name", "worker-25");
  await rowIsInSight();
  await wide.goto(`${ui.url}#nobody`);
  await sees("#pane", /nobody.*no agent or batch of that name/);

  const phone = await ui.open({ viewport: PHONE, hash: "#worker-25" });
  await sees(".in-pane #name", "worker-25");
  await phone.goBack();
  await rowIsInSight();
  await choose("gate");
  await phone.reload();
  await click("‹ Agents");
  await misses(".in-pane");
  await choose("gate");
  await phone.goBack();
  await misses(".in-pane");
  await sees(row("gate"));
});
