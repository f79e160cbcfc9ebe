import type { TurnEnd } from "../backends/contract.ts";
import { toText } from "../git/byte-paths.ts";
import { conversationPin } from "../machines/conversations.ts";
import { fetchFiles, mayArrive } from "../machines/fetch-files.ts";
import { type Host, HostGone } from "../machines/host.ts";
import { type Address, type TurnEnding, type Update, update as updateSchema } from "../machines/protocol.ts";
import { fewAtOnce, sendFiles, stampOfFiles } from "../machines/send-files.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import { parse } from "../schemas/parse.ts";
import type { FrameBody } from "../schemas/results.ts";
import type { Remote, Spent } from "../store/records.ts";
import { oneLine, someOf } from "../text.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import type { Worktree } from "../worktrees/worktree.ts";
import { afterMove } from "./prompts.ts";
import { idThere, limitsFor, orderFor, type RemoteServices, recap, sendingFor } from "./remote-order.ts";
import type { Run } from "./run.ts";
import { type Ending, readChanges } from "./turn.ts";
import { NOTHING } from "./usage.ts";

/** This daemon writes these itself. */
const OWN_FRAMES = ["end", "data", "steer"];
/** A turn that brings its pod down each time must not do so all night. */
const MOST_LOSSES = 2;

/**
 * The course of a turn on another machine: its files go there, the daemon there runs it, and its frames and changes
 * come back. Once it has been handed over, it ends only when the other machine has been heard.
 */
export class RemoteTurn {
  readonly #remote: Remote;
  readonly #host: Host;
  readonly #address: Address;
  /** Fires when this daemon stops following the turn, which goes on there. */
  readonly #left = new AbortController();
  #activity = "starting";

  constructor(
    private readonly run: Run,
    private readonly services: RemoteServices,
  ) {
    const { record, config } = run.agent;
    this.#remote = record.remote as Remote;
    this.#host = services.machines.hostOf(record, { config, env: run.launch.env }) as Host;
    this.#address = { project: this.#remote.project, key: record.key };
  }

  /** Never rejects. With `interrupted` and the phase `queued`, the turn goes back to the queue. */
  async course(): Promise<Ending> {
    const { run } = this;
    const { record } = run.turn;
    const host = this.#host;
    run.clock.pause();
    host.running.set(this.#address.key, (update) => this.#onUpdate(update));
    void host.changes.until(() => this.#showActivity(), this.#left.signal);
    try {
      const ending = await this.#handOverAndFollow();
      return ending.outcome === "blocked" && run.stopped?.outcome !== "aborted" ? ending : (run.stopped ?? ending);
    } catch (error) {
      if (run.stopped?.outcome === "interrupted") record.phase = "queued";
      if (error instanceof HostGone) return this.#lost();
      if (record.phase === "queued" && !run.stopped) run.turn.startError = error;
      return run.stopped ?? { outcome: "failed", error: messageOf(error) };
    } finally {
      this.#left.abort();
      host.running.delete(this.#address.key);
    }
  }

  async #handOverAndFollow(): Promise<Ending> {
    const { run } = this;
    const { agent, launch, turn } = run;
    const worktree = turn.record.handedOver ? agent.workspace(launch.env).worktree : await this.#handOver();
    let ending: Ending | undefined;
    const prompt = async (): Promise<TurnEnd> => {
      this.#showActivity();
      if (turn.record.stop) run.stop(turn.record.stop);
      ending = await this.#host.persist(() => this.#follow(worktree as Worktree), this.#left.signal);
      // The message is kept to the end, since another pod may need it.
      return { outcome: "aborted" };
    };
    await run.ask({ prompt, steer: (more) => this.#steer(more), abort: () => this.#abort() }, turn.record.prompt);
    return ending as Ending;
  }

  async #handOver(): Promise<Worktree> {
    const { agent, launch, signal, turn } = this.run;
    const remote = this.#remote;
    const prepare = (): Promise<Workspace> => {
      signal.throwIfAborted();
      return agent.prepareFiles(launch, signal);
    };
    const workspace = await (remote.files ? prepare() : fewAtOnce("preparing", prepare));
    const worktree = workspace.worktree as Worktree;
    const stamp = stampOfFiles(worktree);
    if (stamp !== remote.files) {
      const sending = sendingFor(this.run, workspace.root);
      await this.#host.persist(() => sendFiles(worktree, this.#host, this.#address, sending), signal);
    }
    const earlier =
      remote.seen === 0 && (agent.record.carried ? afterMove() : await recap(this.services.store, agent.record));
    signal.throwIfAborted();
    remote.files = stamp;
    const opening = [earlier, agent.record.note].filter(Boolean).join("\n\n");
    agent.record.note = undefined;
    Object.assign(turn.record, { handedOver: { opening, since: remote.seen }, urgent: true, sync: undefined });
    agent.save(turn.record);
    return worktree;
  }

  async #follow(worktree: Worktree): Promise<Ending> {
    const { run } = this;
    const { record } = run.turn;
    if (record.stop) this.#abort();
    const end = await this.#host.ask("turn", orderFor(run, this.services, this.#address, worktree));
    if (!end) throw new HostGone(`${this.#host.name} no longer has its files`);
    this.#take(end);
    await this.#fetch(worktree, end);
    if (!end.delivered && end.ending.error && !run.stopped)
      run.turn.startError = new Refusal("machine_failed", end.ending.error);
    const { outcome, error } = end.ending;
    if (outcome === "over_budget")
      return { outcome, error: `It used the share of the budget that ${this.#host.name}  had.` };
    // The daemon there has gone on after crashes as often as it may, so the turn must not wait again here.
    if (outcome === "interrupted") record.phase = "delivered";
    return { outcome, error, deliberate: true };
  }

  async #fetch(worktree: Worktree, { files, fetched, conversation }: TurnEnding): Promise<void> {
    const { run } = this;
    const { record } = run.turn;
    const { taken = [], refused = [] } = Object.groupBy(files, ({ path }) => (mayArrive(path) ? "taken" : "refused"));
    if (taken.length > 0) await fetchFiles(worktree, this.#host, this.#address, record.number ?? 0, taken);
    if (refused.length > 0) {
      const paths = refused.map(({ path }) => toText(path));
      run.violation(new Refusal("denied_write", `Not fetched from ${this.#host.name}: ${someOf(paths)}`, paths));
    }
    await readChanges(worktree.journal(), record);
    Object.assign(this.#remote, { fetched, files: stampOfFiles(worktree) });
    const { kept, store } = worktree.checkout;
    const { key, session } = run.agent.record;
    using _ = kept.use();
    const version = conversation && `100600 ${await kept.put(Buffer.from(conversation, "base64"))}`;
    store.atomically(() => {
      if (record.phase === "delivered" && this.#remote.job) {
        run.agent.record.carried = version && session ? { session, version } : undefined;
        store.journal.unpin(conversationPin(key));
        store.journal.pin(conversationPin(key), version ? [version] : []);
      }
      run.agent.save(record);
    });
    // A pod stays until it has heard this.
    const tell = (): Promise<unknown> => this.#host.ask("fetched", { ...this.#address, id: idThere(record) });
    this.#host.persist(tell, new AbortController().signal).catch(() => {});
  }

  #onUpdate(sent: unknown): void {
    try {
      this.#take(parse(updateSchema, sent, `An update from ${this.#host.name}`));
    } catch (error) {
      this.run.stop({ outcome: "failed", error: messageOf(error) });
    }
  }

  /** The frames are stored together with the number of the last, so none is lost or comes twice. */
  #take(sent: Update): void {
    const { agent, turn, clock } = this.run;
    const { record } = turn;
    const { frames, delivered, activity, stalled, result, spec, agent: there } = this.run.secrets.redactAll(sent);
    const { spent, ...facts } = there;
    const fresh = frames.filter(({ seq }) => seq > this.#remote.seen);
    Object.assign(agent.record, facts);
    Object.assign(agent.record.spec, { choice: spec.choice, fallback: spec.fallback });
    const { lost } = record;
    Object.assign(record.result, result, lost && { resumed: lost.times + (result.resumed ?? 0) });
    record.result.warning = [lost?.why, result.warning].filter(Boolean).join(" ") || undefined;
    this.services.store.atomically(() => {
      for (const { seq, at, turn: _, ...body } of fresh)
        if (!OWN_FRAMES.includes(body.type)) agent.addFrame(record, body as FrameBody);
      this.#remote.seen = fresh.at(-1)?.seq ?? this.#remote.seen;
      agent.save(record);
    });
    if (delivered && record.phase === "queued") agent.markDelivered(record);
    for (const { type, text } of fresh)
      if (type === "msg") agent.notify(record, "message", `says: ${oneLine(`${text}`, 300)}`);
    if (stalled && !clock.stalled) agent.notify(record, "stalled", `has stalled: ${activity}`);
    clock.stalled = stalled;
    this.#activity = activity;
    this.#showActivity();
    this.#count(spent, sent.ending !== undefined);
  }

  /** `total` is over all the agent's turns. */
  #count(total: Spent, hasEnded: boolean): void {
    const { agent, turn } = this.run;
    const more = { ...NOTHING };
    for (const unit of Object.keys(more) as (keyof Spent)[])
      more[unit] = Math.max(total[unit] - agent.record.spent[unit], 0);
    if (more.input + more.output + more.cached === 0) return;
    agent.spend(turn.record, more);
    const limits = limitsFor(this.run, this.services);
    if ((limits.share || limits.budget) && !hasEnded)
      this.#host.ask("limit", { ...this.#address, ...limits }).catch(() => {});
  }

  #showActivity(): false {
    const { connected, problem, name } = this.#host;
    this.run.transcript.doing(connected ? this.#activity : `out of reach. ${problem ?? `Connecting to ${name}`}`);
    return false;
  }

  async #steer({ text, images }: Prompt): Promise<boolean> {
    if (!this.#host.connected) return false;
    const request = {
      ...this.#address,
      id: crypto.randomUUID(),
      prompt: { text: this.run.secrets.seal(text, this.run.launch.env), images },
    };
    // Its answer may come after the turn's end.
    const { taken } = await this.#host.persist(() => this.#host.ask("steer", request), this.run.signal);
    return taken;
  }

  /** `interrupted` means that this daemon is leaving. Any other stop is stored, and so reaches a host that is away. */
  #abort(): void {
    const { agent, turn, stopped } = this.run;
    if (!stopped || stopped.outcome === "interrupted") {
      this.#left.abort();
      return;
    }
    const ending = { outcome: stopped.outcome, error: stopped.error };
    turn.record.stop = ending;
    this.services.store.ifRoom(() => agent.save(turn.record));
    if (this.#host.connected)
      this.#host.ask("stop", { ...this.#address, id: idThere(turn.record), ending }).catch(() => {});
  }

  /** The agent starts again on another pod, or in a new folder, from its work as it was last fetched. */
  #lost(): Ending {
    const { agent, turn, stopped, transcript } = this.run;
    const { record } = turn;
    const hadBegun = this.#remote.seen > (record.handedOver?.since ?? Infinity);
    agent.record.remote = undefined;
    record.handedOver = undefined;
    const why = `${this.#host.name} went away in mid-turn, and what the turn had changed there was lost.`;
    if (stopped && stopped.outcome !== "interrupted") return stopped;
    if (hadBegun) {
      record.lost = {
        why: `${why} It started again from the files of its last turn.`,
        times: (record.lost?.times ?? 0) + 1,
      };
      if (record.lost.times > MOST_LOSSES) return { outcome: "failed", error: why };
      transcript.note({ type: "resumed", text: why });
    }
    record.phase = "queued";
    return { outcome: "interrupted" };
  }
}
