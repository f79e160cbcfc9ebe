/** All that happened in a run, as the clients and the model saw it. */
export class Story {
  /** By number: { agent, kind, steer, acknowledged, refused, cancelled, seen, starts, wrote, finished, mayBeUndone }. */
  messages = [];
  /** The calls that may abort a turn: { agent (absent for all), from, to, evenQueued }. */
  enders = [];
  saves = 0;
  faults = {};
  calls = {};
  problems = [];
  lines = [];

  get faultCount() {
    return Object.values(this.faults).reduce((sum, count) => sum + count, 0);
  }

  note(text) {
    this.lines.push(`${new Date().toISOString()} ${text}`);
  }

  fault(kind, detail) {
    this.faults[kind] = (this.faults[kind] ?? 0) + 1;
    this.note(`FAULT ${kind} ${detail}`);
  }

  require(holds, problem) {
    if (holds) return;
    this.problems.push(problem);
    this.note(`PROBLEM ${problem}`);
  }

  newMessage(fields) {
    const number = this.messages.length;
    this.messages.push({ ...fields, number, text: `chaos-${number}-message`, starts: 0 });
    return this.messages[number];
  }

  /** A turn that completed ends with a reply that the model did give. */
  requireTrue({ agent_id, outcome, text = "" }) {
    const answered = this.messages[/done (\d+)$/.exec(text)?.[1]];
    this.require(outcome !== "completed" || answered?.finished, `false completed: ${agent_id}: ${text.slice(-80)}`);
  }
}

export const numbersIn = (text) => [...text.matchAll(/chaos-(\d+)-message/g)].map(([, number]) => Number(number));
