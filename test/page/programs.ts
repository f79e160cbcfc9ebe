import { chromium } from "playwright-core";
import { deleg8Command } from "../support/world.ts";

/** The system's Chromium, which can reach nothing but loopback. */
export function launchChromium() {
  const executablePath = ["chromium", "chromium-browser", "google-chrome"].map((name) => Bun.which(name)).find(Boolean);
  if (!executablePath) throw new Error("The page's tests need Chromium on the PATH.");
  const args = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ];
  return chromium.launch({ executablePath, args });
}

/** The system's Firefox, which looks up no host name. Playwright can drive only a Firefox of its own making. */
export async function launchFirefox() {
  const executablePath = Bun.which("firefox-esr") ?? Bun.which("firefox");
  if (!executablePath) throw new Error("The page's tests need Firefox on the PATH.");
  const extraPrefsFirefox = { "network.dns.disabled": true, "network.proxy.type": 0, "network.trr.mode": 5 };
  const { launch } = await import("puppeteer-core");
  return launch({ browser: "firefox", executablePath, extraPrefsFirefox, timeout: 90_000 });
}

/** Runs `deleg8 ui` until it is disposed. */
export async function startUi(world, { args = ["--no-open"], env } = {}) {
  const child = Bun.spawn([...deleg8Command, "ui", ...args], {
    cwd: world.project,
    env: { ...world.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const { value } = await child.stdout.getReader().read();
  if (!value) throw new Error(await child.stderr.text());
  return {
    url: new URL(new TextDecoder().decode(value).trim()),
    async [Symbol.asyncDispose]() {
      child.kill("SIGINT");
      await child.exited;
    },
  };
}
