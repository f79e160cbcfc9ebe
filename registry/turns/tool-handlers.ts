import { agentToolInputs } from "../backends/agent-tools.ts";
import type { AgentGate } from "../gate/gate.ts";
import { Refusal } from "../refusal.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import { parse } from "../schemas/parse.ts";
import type { Task } from "../schemas/results.ts";
import { oneLine } from "../text.ts";
import type { Run } from "./run.ts";

const KEPT_MESSAGES = 20;

function saveTask(run: Run, task: Task): string {
  run.agent.update({ tasks: run.agent.record.tasks.toSpliced(Number(task.task_id) - 1, 1, task) });
  run.record({ type: "task", ...task });
  return JSON.stringify({ task_id: task.task_id, status: task.status });
}

/** Carries out one of the tools that deleg8 gives to agents. The result, or the error's message, is for the model. */
export async function callAgentTool(run: Run, gate: AgentGate, name: string, input: unknown): Promise<string> {
  const { tasks } = run.agent.record;
  switch (name) {
    case "ask": {
      const { question } = run.secrets.redactAll(parse(agentToolInputs.ask, input, name));
      run.turn.record.result.question = question;
      run.record({ type: "question", text: question });
      return "Your question has been sent. End your turn now, with no more tool calls. The answer is your next message.";
    }
    case "msg": {
      const { text } = run.secrets.redactAll(parse(agentToolInputs.msg, input, name));
      const { result } = run.turn.record;
      result.messages = [...result.messages, text].slice(-KEPT_MESSAGES);
      run.record({ type: "msg", text });
      run.agent.notify(run.turn.record, "message", `says: ${oneLine(text, 300)}`);
      return "Sent. An answer, if there is one, comes as a later message.";
    }
    case "task_create": {
      if (tasks.length >= limits.tasks.most)
        throw new Refusal("past_limit", `That is ${pastLimit("tasks")}. Reuse one with task_update.`);
      const fields = run.secrets.redactAll(parse(agentToolInputs.task_create, input, name));
      return saveTask(run, { task_id: String(tasks.length + 1), status: "pending", ...fields });
    }
    case "task_update": {
      const { task_id, status, note } = run.secrets.redactAll(parse(agentToolInputs.task_update, input, name));
      const task = tasks.find((known) => known.task_id === task_id);
      if (!task)
        throw new Refusal("not_found", `There is no task ${task_id}. Use an id that task_create returned.`, task_id);
      return saveTask(run, { ...task, status: status ?? task.status, note: note ?? task.note });
    }
    case "exclusive_acquire":
      return gate.acquire(parse(agentToolInputs.exclusive_acquire, input, name).pattern);
    case "exclusive_release":
      return gate.release(parse(agentToolInputs.exclusive_release, input, name).pattern);
    default:
      throw new Refusal("not_found", `There is no tool ${name}.`, name);
  }
}
