/**
 * A planner splits a goal into tasks, an agent does each in a worktree, and their work is merged.
 * Every call that changes something has an id, so after a kill the same command goes on where it was.
 *
 *   bun plan-and-build.ts cart "Add a shopping cart"
 */
import { connect } from "deleg8";

interface Task {
  name: string;
  brief: string;
  after: string[];
}

const taskSchema = {
  type: "object",
  properties: {
    name: { type: "string", pattern: "^[a-z]{1,20}$" },
    brief: { type: "string" },
    after: { type: "array", items: { type: "string" }, description: "The earlier tasks that this one builds on" },
  },
  required: ["name", "brief", "after"],
};

const [job, goal] = process.argv.slice(2);
if (!job || !goal) throw new Error("Give a name for the job, and its goal.");
const agentFor = (task: string): string => `${job}-${task}`;
const deleg8 = await connect();

const planner = await deleg8.spawn(
  {
    agent_id: job,
    initial_prompt: `Split this goal into tasks, each listed after those that it builds on: ${goal}`,
    sandbox: "read-only",
    background: false,
    result_schema: {
      type: "object",
      properties: { tasks: { type: "array", items: taskSchema, minItems: 1 } },
      required: ["tasks"],
    },
  },
  { id: `plan ${job}` },
);
if (planner.outcome !== "completed") throw new Error(`No plan: ${planner.question ?? planner.error}`);
// deleg8 has checked the answer against the schema.
const { tasks } = planner.data as { tasks: Task[] };

for (const { name, brief, after } of tasks) {
  const agent_id = agentFor(name);
  await deleg8.spawn(
    { agent_id, initial_prompt: brief, after: after.map(agentFor), worktree: true, background: true },
    { id: `spawn ${agent_id}` },
  );
}

const agent_ids = tasks.map(({ name }) => agentFor(name));
const { agents, reason } = await deleg8.wait({ agent_ids });
for (const { agent_id, outcome, state } of agents) console.log(`${agent_id}: ${outcome ?? state}`);
if (agents.some(({ outcome }) => outcome !== "completed"))
  throw new Error(`Not all have completed (${reason}). See deleg8 report, and then run this again.`);

for (const agent_id of agent_ids) {
  const { files = [] } = await deleg8.merge({ agent_id }, { id: `merge ${agent_id}` });
  console.log(`merged ${files.join(", ")}`);
}
