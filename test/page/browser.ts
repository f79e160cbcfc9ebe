import { afterAll, afterEach, beforeAll, expect } from "bun:test";
import { launchChromium, startUi } from "./programs.ts";

export const TIMEOUT_MS = 60_000;

/** One `deleg8 ui` and one browser for all the tests of a file. Each test opens a tab, which must throw nothing. */
export function sharedPage(world) {
  let errors = [];
  const ui = {
    async open({ hash = "", ...options } = {}) {
      const context = await ui.browser.newContext({ locale: "en-GB", ...options });
      const page = await context.newPage();
      page.setDefaultTimeout(TIMEOUT_MS);
      page.on("pageerror", (error) => errors.push(error.message));
      page.on("console", (message) => /Security.Policy|Trusted/.test(message.text()) && errors.push(message.text()));
      ui.page = page;
      await page.goto(`${ui.url}${hash}`);
      return page;
    },
    sees: (selector, hasText) =>
      ui.page
        .locator(selector, { hasText })
        .first()
        .waitFor()
        .catch(async () => {
          throw new Error(
            `No ${selector} with ${hasText}. The page says:\n${await ui.page.innerText("body")}`.slice(0, 3000),
          );
        }),
    misses: (selector, hasText) => ui.page.locator(selector, { hasText }).first().waitFor({ state: "detached" }),
    texts: (selector) => ui.page.locator(selector).allTextContents(),
    click: (name, within = "#pane") => ui.page.locator(within).getByRole("button", { name, exact: true }).click(),
    async choose(name) {
      await ui.page.locator(row(name)).first().click();
      await ui.sees("#name", name);
    },
    async press(...keys) {
      for (const key of keys) await ui.page.keyboard.press(key);
    },
    type: (text) => ui.page.keyboard.insertText(text),
    confirm: () => ui.page.locator("dialog .primary").click(),
  };
  let command;
  beforeAll(async () => {
    [ui.browser, command] = await Promise.all([launchChromium(), startUi(world)]);
    ui.url = command.url;
  });
  afterEach(async () => {
    await Promise.all(ui.browser.contexts().map((context) => context.close()));
    const thrown = errors;
    errors = [];
    expect(thrown).toEqual([]);
  });
  afterAll(() => Promise.all([ui.browser.close(), command[Symbol.asyncDispose]()]));
  return ui;
}

export const PHONE = { width: 390, height: 800 };
export const row = (name) => `#fleet [data-name="${name}"]`;
export const lane = (name) => `#lanes [data-name="${name}"]`;
