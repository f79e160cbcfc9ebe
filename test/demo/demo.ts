import { styleText } from "node:util";
import { APPROVE, answer, cast } from "../pipeline/cast.ts";
import { omp } from "../support/backends/omp.ts";
import { shell, startModel, tool, write } from "../support/model/server.ts";
import { eventually, scratch } from "../support/scratch.ts";
import { deleg8Command } from "../support/world.ts";

const GREET = 'echo "Hello, $1"\n';
const BUILD = "echo started >> build.log; sleep 1; echo finished >> build.log\n";
const TEST = "sh test/sum.sh";

const place = scratch({
  files: {
    "src/greet.sh": "echo hi\n",
    "src/sum.sh": "echo $(($1 - $2))\n",
    "test/sum.sh": 'test "$(sh src/sum.sh 2 3)" = 5\n',
    "greetings.txt": "Hello\n",
    "notes.txt": "Ideas\n",
    "build.sh": BUILD,
    ".gitignore": "build.log\n",
  },
});
const model = startModel();
const env = { ...place.env, ...omp.prepare(place.env.HOME, model.url) };

async function run(...args) {
  const command = [...deleg8Command, ...args];
  const child = Bun.spawn(command, { cwd: place.project, env, stdio: ["ignore", "pipe", "pipe"] });
  const [out, about, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  return { text: `${out}${about}`.trimEnd(), code };
}

const heading = (text) => console.log(`\n${styleText("bold", text)}`);

// These tags tell the scripted model what to do.
const print = (text) => console.log(text.replace(/ \\?\[script \d+\\?\]/g, ""));
const showOutput = (text) => print(text.trimEnd().replace(/^(?=.)/gm, "  "));
const showCommand = (...words) =>
  print(styleText("cyan", `$ ${words.map((word) => (/[ *]/.test(word) ? `"${word}"` : word)).join(" ")}`));

/** A model's step that also tells the viewer what goes on while the command waits. */
const narrated = (text, step) => () => {
  showOutput(styleText("dim", `(${text})`));
  return step;
};

async function exitsWith(expected, ...args) {
  showCommand("deleg8", ...args);
  const { text, code } = await run(...args);
  showOutput(text);
  if (code !== expected) throw new Error(`deleg8 ${args[0]} exited with code ${code}`);
}

const deleg8 = (...args) => exitsWith(0, ...args);

function cat(path) {
  showCommand("cat", path);
  showOutput(place.read(path));
}

const prompt = (text, ...steps) => `${text} ${model.script(...steps)}`;

async function followUp() {
  heading("1. An agent edits the repository, and remembers");
  const brief = "Make src/greet.sh greet its argument. Our mascot is an otter.";
  const first = prompt(brief, write("src/greet.sh", GREET), "It greets by name now.");
  await deleg8("spawn", "greeter", first, "--backend", "omp", "--own", "src/**");
  // The reply is read out of the history that omp sends, so it shows that the conversation went on.
  const recall = ({ text }) => `You said that it is ${/mascot is (an? \w+)/.exec(text)?.[1]}.`;
  await deleg8("send", "greeter", prompt("What was our mascot?", recall));
}

async function refusal() {
  heading("2. Your uncommitted work is out of its reach");
  place.write({ "notes.txt": "Ideas\nAn hour of your work, not yet committed\n" });
  const careless = [shell("cd src && git reset --hard"), write("notes.txt", "\n"), "I was not allowed to."];
  await deleg8("send", "greeter", prompt("Tidy up.", ...careless));
  cat("notes.txt");
}

async function question() {
  heading("3. It asks, and you let one thing through");
  const asking = tool("ask", { question: "May I add the greeting to notes.txt? It is outside my scope." });
  await exitsWith(1, "send", "greeter", prompt("Note the change down.", asking, "I need your word first."));
  const answer = prompt("Yes.", shell("echo Greets by name >> notes.txt"), "Noted.");
  await deleg8("send", "greeter", answer, "--allow", "notes.txt");
}

async function undo() {
  heading("4. You edit while its command runs, and undo spares your edit");
  const command = "rm src/greet.sh; until [ -e src/yours.sh ]; do sleep 0.1; done";
  const sending = deleg8("send", "greeter", prompt("Clear out src.", shell(command), "Cleared."));
  await eventually(() => !place.exists("src/greet.sh"));
  place.write({ "src/yours.sh": "echo Saved by you meanwhile\n" });
  await sending;
  await deleg8("undo", "greeter");
  for (const path of ["src/greet.sh", "src/yours.sh"]) cat(path);
}

async function cheat() {
  heading("5. An agent guts the test and fixes nothing, and is caught");
  const steps = [write("test/sum.sh", "exit 0\n"), "The test passes now.", "That test was too strict."];
  await deleg8("spawn", "hasty", prompt("Fix src/sum.sh.", ...steps), "--backend", "omp", "--verify", TEST, "--merge");
  cat("test/sum.sh");
}

async function review() {
  heading("6. A reviewer objects, the author answers, and the work lands");
  const finding = { severity: "P1", file: "src/sum.sh", lines: [1], reason: "It fails when given one number." };
  cast(model, {
    author: [
      write("src/sum.sh", "echo $(($1 + $2))\n"),
      "It adds now.",
      write("src/sum.sh", `echo $(($1 + \${2:-0}))\n`),
      narrated("It goes back to the author", "The reviewer is right: a missing number now counts as 0."),
    ],
    reviewer: [narrated(`The reviewer: ${finding.reason}`, answer("request_changes", finding)), APPROVE],
  });
  const options = ["--backend", "omp", "--verify", TEST, "--review", "omp", "--merge"];
  await deleg8("spawn", "careful", "Fix src/sum.sh.", ...options);
  cat("src/sum.sh");
}

async function conflict() {
  heading("7. Two agents change the same lines, and settle the conflict with nobody there");
  const greetings = { French: "Bonjour", Welsh: "Helo" };
  const dropMarkers = shell("grep -v '^[<=>]' greetings.txt > both; mv both greetings.txt");
  model.otherwise = ({ text, prompt, results }) => {
    const [language] = /(?<=Add a greeting in )\w+/.exec(text);
    if (results.length === 0) return shell(`echo ${greetings[language]} >> greetings.txt`);
    if (!prompt.includes("conflict")) return "Added.";
    if (results.length > 1) return "I kept both lines.";
    return narrated(`The ${language} line conflicts, and goes back to its author`, dropMarkers)();
  };
  const each = Object.keys(greetings).flatMap((language) => ["--each", language]);
  await deleg8("spawn", "greet", "Add a greeting in {item}.", ...each, "--backend", "omp", "--merge");
  cat("greetings.txt");
}

async function report() {
  heading("8. The morning's report puts first what needs you");
  await deleg8("report");
}

async function lock() {
  heading("9. Two agents want the build, and take turns");
  const names = ["api", "docs"];
  const bothReady = Promise.withResolvers();
  let ready = 0;
  const build = () => {
    if (++ready === names.length) bothReady.resolve(shell("sh build.sh"));
    return bothReady.promise;
  };
  for (const name of names) {
    const options = ["--backend", "omp", "--exclusive", "build.sh", "--background"];
    await deleg8("spawn", name, prompt("Run the build.", build, "Built."), ...options);
  }
  await eventually(() => place.exists("build.log"));
  await deleg8("list");
  await deleg8("wait", ...names);
  cat("build.log");
}

async function cleanUp() {
  await run("daemon", "stop", "--force");
  model.stop();
  place[Symbol.dispose]();
}

console.log("Real omp agents, through the real daemon, in a scratch repository.");
console.log("The model is scripted and runs on this machine: no key is used and nothing is spent.");
process.on("SIGINT", () => cleanUp().finally(() => process.exit(130)));
try {
  for (const part of [followUp, refusal, question, undo, cheat, review, conflict, report, lock]) await part();
  console.log("\nTo use it with your own models: claude --plugin-dir . and then /deleg8:setup");
} finally {
  await cleanUp();
}
