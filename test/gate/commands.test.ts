import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { readCommand } from "../../registry/gate/commands.ts";
import { search } from "../../registry/gate/patterns.ts";
import { checkRules, DEFAULT_DENYLIST, describeRules } from "../../registry/gate/rules.ts";
import { Refusal } from "../../registry/refusal.ts";
import { shellQuote as quote } from "../../registry/text.ts";
import { defaultRules } from "./gated-agent.ts";

function denied(command, patterns = DEFAULT_DENYLIST) {
  const spellings = readCommand(command);
  return patterns.some((pattern) => search(pattern, spellings));
}
const lines = (text) => text.trim().split(/\n\s*/);
const slipThrough = (commands, patterns) => commands.filter((command) => !denied(command, patterns));
const caught = (commands, patterns) => commands.filter((command) => denied(command, patterns));

test("the default denylist stops commits, pushes and whatever discards uncommitted work", () => {
  const commands = lines(`git push
    git push --force origin main
    git commit -am "wip"
    git stash
    git stash -u
    git stash save x
    git stash pop
    git stash > /dev/null
    git stash -- src
    git reset --hard
    git reset HEAD~1 --hard
    git checkout -- .
    git checkout .
    git checkout main src/a.ts
    git checkout -f
    git restore .
    git clean -fdx
    git clean -d --force src
    git clean -fd 2>/dev/null
    git switch --discard-changes main
    git rm -rf src
    git checkout-index -a -f
    git read-tree --reset -u HEAD
    git worktree remove --force x
    git submodule foreach 'git reset --hard'
    git merge --abort
    git pull --rebase --autostash`);
  expect(slipThrough(commands)).toEqual([]);
});

test("the default denylist lets harmless git commands through", () => {
  const commands = lines(`git status
    git stash list
    git stash list | head -3
    git stash show -p > /tmp/x
    git diff HEAD -- src
    git log --grep "git push" -S 'git stash'
    git log --grep='git push'
    git grep -n "git commit" -- docs
    git clean -nd
    git clean -fdn
    git clean -nd > /tmp/list
    git clean -d --dry-run
    git commit-graph verify
    git checkout -b feature
    git reset HEAD a.ts
    git rm --cached my-file
    git help push
    legit push`);
  expect(caught(commands)).toEqual([]);
});

test("a forbidden command is found however it is spelled", () => {
  const commands = lines(String.raw`cd x && git -C . -c a=b --no-pager stash
    git --git-dir .git --work-tree=. stash
    git -c alias.x=stash x
    git -c 'alias.x=!git reset' x --hard
    git -c alias.a=b -c alias.b=stash a
    /usr/lib/git-core/git-stash
    \git st\ash
    $'\x67it' "st"'ash'
    env -S 'git -C . stash'
    sudo -u root -- git -C . stash
    find . -exec echo {} \; -exec git -C {} stash \;
    echo stash | xargs git
    echo 'git -C . stash' | sh
    printf 'ls\ngit -C . stash\n' | tee log | sudo bash -s
    bash <<< 'git -C . stash'
    bash <(echo git -C . stash)
    eval "$(echo git -C . stash)"
    sh -c 'git "$1"' sh stash
    bash -o pipefail -lc 'git -C . stash'
    g=git; s="-C . stash"; $g $s
    export G=git; $G stash
    for c in status stash; do git $c; done
    "$(which git)" stash
    {git,stash}
    trap 'git -C . stash' EXIT
    f() { git stash; }; f
    x=$(git stash)
    cat <(git stash)
    ssh host 'git -C repo push'
    docker exec box git -C /repo stash
    python3 -c "import os; os.system('git push')"
    awk 'BEGIN { system("git stash") }'
    uv run python -c "import subprocess; subprocess.run(['git', '-C', '.', 'stash'])"
    python3 -c "subprocess.run('git stash', shell=True)"
    python3 -c "for c in ['git status', 'git push']: os.system(c)"
    tmux new -d 'cd x && git push'
    git diff --name-only | xargs git checkout
    ls $(( $(git stash) ))
    git -C . stash; if then (
    echo "unclosed; git -C . stash`);
  commands.push("cat <<EOF\n$(git stash)\nEOF", "cat <<'EOF' | sh\ngit -C . stash\nEOF", "git \\\n  stash");
  commands.push("python3 - <<EOF\nos.system('git push')\nEOF", `git\${IFS}stash`);
  expect(slipThrough(commands)).toEqual([]);
});

test("text that is plainly data is not refused", () => {
  const commands = lines(String.raw`grep -rn "git stash" .
    grep -A 3 -e 'git stash' -e 'git push' README.md | head
    rg -g '*.md' 'git push' | sort | uniq -c
    echo "never run git stash" > NOTES.md
    echo git stash | tee NOTES.md
    printf '%s\n' 'git push' >> NOTES.md
    sed -i 's/git stash/git diff/' NOTES.md
    find . -name '*.md' | xargs grep -l 'git push'
    find . -name '*.md' -exec grep -l 'git push' {} +
    timeout 5 grep 'git push' README.md
    bash -c "grep 'git push' README.md"
    sudo bash -c "grep 'git push' README.md"
    rg --max-depth 3 --color never 'git push'
    perl -pi -e 's/git push/git push -u/' README.md
    node -e "fs.appendFileSync('README.md', 'git commit first')"
    bun test -t 'refuses git push'
    ls # then git stash
    message="git push"; echo "$message"
    gh pr create --body 'run git push first'`);
  commands.push("cat > NOTES.md <<'EOF'\ngit stash\n$(git push)\nEOF", "tee a <<EOF >/dev/null\ngit stash\nEOF");
  commands.push("python3 - <<'EOF'\nopen('README.md', 'a').write('''\ngit push\n''')\nEOF");
  commands.push(`cat > app.js <<'EOF'\n${"$('a').on('click', () => $(this).hide());\n".repeat(2000)}EOF`);
  commands.push("cat <<EOF | while read l; do echo $l; done\nnothing\nEOF");
  expect(caught(commands)).toEqual([]);
});

test("a pattern is searched for in a command and its arguments, and in no two commands together", () => {
  expect(slipThrough(["cat .env", "grep KEY .env", "echo x > .env", "wc < .env"], ["\\.env"])).toEqual([]);
  expect(slipThrough(["sudo /bin/rm -rf x", "nice -n 5 rm x", "find -exec rm {} +"], ["^rm "])).toEqual([]);
  expect(slipThrough(["ls | xargs -d '\\n' rm", "ls | xargs -0 rm"], ["^rm "])).toEqual([]);
  expect(slipThrough(["rm -fr x", "rm -R -f x", "rm x --force --recursive"], ["rm -rf x"])).toEqual([]);
  expect(caught(["rm -r x", "rm -f x", "python3 - <<EOF\nrm -rf\nEOF"], ["^rm -rf"])).toEqual([]);
  expect(denied("python3 -c \"open('.env')\"", ["\\.env"])).toBe(true);
  expect(denied("echo canary > x", ["echo canary"])).toBe(true);
  expect(denied("psql <<EOF\nDROP TABLE x;\nEOF", ["DROP TABLE"])).toBe(true);
  expect(denied("NODE_ENV=production npm start", ["NODE_ENV=production"])).toBe(true);
  expect(denied("./scripts/deploy.sh now", ["scripts/deploy"])).toBe(true);
  expect(denied("git -C . log", ["git -C"])).toBe(true);
  expect(denied("dotnet build; ls test", ["dotnet.*test"])).toBe(false);
});

const quotedWord = (word) =>
  fc.constantFrom(word, `"${word}"`, quote(word), `${word[0]}''${word.slice(1)}`, `\\${word}`, `$'${word}'`);
const wrapper = fc.constantFrom("", "env A=1 ", "sudo ", "timeout 5 ", "nohup ", "command ", "xargs ", "A=1 ", "time ");
const surroundings = fc.array(
  fc.constantFrom(
    (inner) => `cd x && ${inner}`,
    (inner) => `${inner}\nls`,
    (inner) => `( ${inner}\n) | cat`,
    (inner) => `echo "$( ${inner}\n)"`,
    (inner) => `if true; then ${inner}\nfi`,
    (inner) => `sh -c ${quote(inner)}`,
    (inner) => `env /bin/bash -ec ${quote(inner)}`,
    (inner) => `eval ${quote(inner)}`,
    (inner) => `find . -exec sh -c ${quote(inner)} \\;`,
    (inner) => `bash <<'E${inner.length}'\n${inner}\nE${inner.length}\n:`,
  ),
  { maxLength: 4 },
);
const surround = (layers, command) => layers.reduce((inner, layer) => layer(inner), command);

test("no mix of wrappers, quoting, options and nesting hides a command or condemns a harmless one", () => {
  const program = fc.constantFrom("git", "/usr/bin/git").chain(quotedWord);
  const options = fc.constantFrom("", "-C . ", "-c a=b --no-pager ");
  fc.assert(
    fc.property(surroundings, wrapper, program, options, quotedWord("stash"), (layers, ...parts) => {
      const command = `${parts[0]}${parts[1]}  ${parts[2]}${parts[3]}`;
      expect(denied(surround(layers, command), ["^git stash$"])).toBe(true);
      expect(denied(surround(layers, `${command} list`))).toBe(false);
      expect(denied(surround(layers, `${parts[0]}grep ${quote(command)} file`))).toBe(false);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("a forbidden line is found before any noise", () => {
  const noise = fc.string({
    unit: fc.constantFrom(..."a $(){}[]'\"`\\;|&<>#\n=*".split(""), "if ", "<<E\n", "sh -c "),
  });
  fc.assert(
    fc.property(noise, (text) => denied(`git -C . stash\n${text}`)),
    { seed: 2, numRuns: 2000 },
  );
});

test("a command that is too large or that multiplies itself is refused, and a large heredoc is not", () => {
  expect(() => readCommand("x".repeat(1_000_001))).toThrow("longer than");
  expect(() => readCommand(`a=xx; ${"a=$a$a; ".repeat(60)}`)).toThrow(Refusal);
  expect(() => readCommand(`${"eval ".repeat(100)}ls`)).toThrow(Refusal);
  expect(() => readCommand("$(".repeat(100_000))).toThrow(Refusal);
  expect(denied(`cat > big <<'EOF'\n${"git stash\n".repeat(90_000)}EOF`)).toBe(false);
  expect(denied(`ls ${"a".repeat(50_000)}`, ["(a+)+b"])).toBe(false);
  expect(denied(`git add ${"a/git b/sh ".repeat(100)}`)).toBe(false);
});

test.each([
  [{ denylist: ["git (?!status)"] }, /In denylist, `git \(\?!status\)` uses lookahead/],
  [{ denylist: ["(?<=a)b"] }, /lookbehind/],
  [{ exclusive: [{ pattern: "(a)\\1", wait: true }] }, /In exclusive, .* backreference/],
  [{ denylist: ["git ("] }, /`git \(` is not a valid regular expression/],
  [{ denylist: [" "] }, /is empty/],
  [{ denylist: ["a".repeat(1001)] }, /longer than 1000/],
  [{ denylist: ["(abc){1000}"] }, /repeats too much/],
  [{ denylist: Array(201).fill("a") }, /201 items; the limit is 200/],
  [{ own: ["../other/**"] }, /In own, `..\/other\/\*\*` leaves the agent's folder/],
  [{ own: ["!docs"] }, /only takes files away/],
  [{ own: ["{a,b}".repeat(20)] }, /too many alternatives/],
  [{ writable: ["out"] }, /not an absolute path/],
])("bad rules are refused by name (%#)", (rules, message) => {
  expect(() => checkRules({ ...defaultRules, ...rules })).toThrow(message);
});

test("an agent's instructions name its scope, patterns and locks, and put the default denylist in words", () => {
  const denylist = [...DEFAULT_DENYLIST, "dotnet test"];
  const rules = { ...defaultRules, own: ["src/**"], denylist, exclusive: [{ pattern: "cargo", wait: true }] };
  checkRules(rules);
  const text = describeRules(rules, true);
  for (const part of ["`src/**`", "`dotnet test`", "`cargo`", "stash"]) expect(text).toContain(part);
  expect(text).not.toContain("\\b");
  expect(describeRules({ ...defaultRules, sandbox: "read-only" }, false)).toContain("no shell");
});
