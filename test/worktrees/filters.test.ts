import { expect, test } from "bun:test";
import { needs } from "../support/programs.ts";
import { site } from "./site.ts";

needs("git-lfs", "git-crypt");

test.each([true, false])(
  "a check sees exactly the branch's files, filtered, and its refusal leaves no branch (worktree: %p)",
  async (worktree) => {
    using world = site({ files: { a: "committed\n", ".gitignore": "*.log\n" } });
    world.shell(`git lfs install; git lfs track '*.bin'; echo large > x.bin; git init -q sub; echo inner > sub/f
      git -C sub add f; git -C sub commit -qm f; git add -A; git commit -qm More; echo user | tee a draft sub/f > user.log`);
    const agent = worktree ? await world.inWorktree() : world.agent();
    await agent.turn({ b: "agent\n", "agent.log": "" });
    const state = world.gitState();
    const check = (root) =>
      Promise.reject(new Error(world.shell("ls; cat a b x.bin sub/f; git status -s; git log -1 --format=%s", root)));
    await expect(agent.commit("fix", "Work", check)).rejects.toThrow(
      /^a\nb\nsub\nx.bin\ncommitted\nagent\nlarge\ninner\nWork$/,
    );
    expect([world.gitState(), world.leftovers().filter((name) => name.includes("trial"))]).toEqual([state, []]);
  },
);

test("with Git LFS a worktree has the content, and a branch has pointers", async () => {
  using world = site();
  world.shell(
    "git lfs install; git lfs track '*.bin'; echo one > a.bin; echo same > same.bin; git add -A; git commit -qm LFS",
  );
  const agent = await world.inWorktree();
  expect(agent.shell("cat a.bin; git status --short")).toBe("one");
  await agent.turn("echo two >> a.bin; echo new > b.bin; git add b.bin; rm same.bin; git checkout same.bin");
  expect(agent.shell("git status --short; cat same.bin")).toBe(" M a.bin\nA  b.bin\nsame");
  await agent.commit("fix");
  expect(world.git("show", "fix:a.bin")).toStartWith("version https://git-lfs");
  expect(world.shell("git switch -q fix; cat a.bin b.bin; git status --short")).toBe("one\ntwo\nnew");
});

test("with git-crypt a worktree has the plain text, and branches have it encrypted", async () => {
  using world = site();
  world.shell(`git-crypt init; echo '*.key filter=git-crypt diff=git-crypt' > .gitattributes; seq 20 > a.key
    git add -A; git commit -qm Keys; echo uncommitted > draft.key`);
  const agent = await world.inWorktree();
  await agent.turn("echo secret >> a.key");
  expect(agent.shell("git status --short; git diff | tail -1")).toBe(" M a.key\n+secret");
  await agent.commit("fix");
  await agent.turn("echo secret > b.key");
  const kept = await agent.dispose();
  for (const name of ["fix:a.key", `${kept}:b.key`, `${kept}:draft.key`]) {
    expect(world.git("cat-file", "blob", name)).toStartWith("\0GITCRYPT");
  }
  expect(world.shell("git switch -q fix; tail -1 a.key")).toBe("secret");
});
