// Runs code on a workspace as a daemon would, and at one of its writes is killed, or finds the disk full from then on.
// It exits with 0 if the code ended before that step.
const { step, fault, settings, code } = JSON.parse(process.argv[2]);
let steps = Number.NEGATIVE_INFINITY;

function spoil(owner, names, needsRoom) {
  for (const name of names) {
    const real = owner[name];
    owner[name] = function (...args) {
      if (fault === "kill" && ++steps === step) process.kill(process.pid, "SIGKILL");
      if (fault === "full" && needsRoom && ++steps >= step)
        throw Object.assign(new Error("ENOSPC"), { code: "ENOSPC" });
      return real.apply(this, args);
    };
  }
}

const fs = require("node:fs");
spoil(fs, ["writeFileSync", "symlinkSync", "linkSync"], true);
spoil(fs.promises, ["copyFile", "writeFile"], true);
spoil(fs, ["renameSync", "mkdirSync", "rmdirSync", "chmodSync"], false);
spoil(fs.promises, ["rm", "rename"], false);
const { Store } = await import("../../registry/store/store.ts");
const { openWorkspace } = await import("../../registry/worktrees/workspace.ts");
const { upgradeFormat1 } = await import("../../registry/worktrees/format-1/upgrade.ts");
const { land } = await import("./land.ts");
spoil(Store.prototype, ["atomically"], true);

const options = { ...settings, store: new Store(`${settings.home.state}/store.sqlite`) };
const run = new Function("workspace", "upgrade", "land", `return ${code}`);
steps = 0;
await run(options.key && openWorkspace(options), () => upgradeFormat1(options), land).catch((error) => {
  if (steps < step) throw error;
});
process.exit(steps < step ? 0 : 2);
