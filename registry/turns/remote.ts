import { inBackground } from "../background.ts";
import { inWords, sortedNames } from "../git/byte-paths.ts";
import { conversationPin } from "../machines/conversations.ts";
import { fetchFiles } from "../machines/fetch-files.ts";
import { type Host, HostGone } from "../machines/host.ts";
import { type Address, type TurnEnding, type Update, update as updateSchema } from "../machines/protocol.ts";
import { fewAtOnce, sendFiles, stampOfFiles } from "../machines/send-files.ts";
import { Refusal } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import { parse } from "../schemas/parse.ts";
import type { FrameBody } from "../schemas/results.ts";
import type { Remote, Spent } from "../store/records.ts";
import { oneLine, paragraphs } from "../text.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import type { Worktree } from "../worktrees/worktree.ts";
import { afterMove } from "./prompts.ts";
import { recap } from "./recap.ts";
import { budgetFor, idThere, orderFor, type RemoteServices, refuseSecretCommands, sendingFor } from "./remote-order.ts";
import type { Run } from "./run.ts";
import { type Ending, failure, problemIn, readChanges } from "./turn.ts";
import { NOTHING } from "./usage.ts";

/** This daemon writes these itself. */
const OWN_FRAMES = ["end", "data", "steer"];
/** A turn that brings its pod down each time must not do so all night. */
const MOST_LOSSES = 2;

/**
 * The course of a turn on another machine: its files go there, the daemon there runs it, and its frames and changes
 * come back. Once it has been handed over, it ends only when the other machine says so.
 */
export class RemoteTurn {
  readonly #host: Host;
  readonly #address: Address;
  /** Fires when this daemon stops following the turn, which goes on there. */
  readonly #detached = new AbortController();
  #activity = "starting";

  constructor(
    private readonly run: Run,
    private readonly services: RemoteServices,
  ) {
    this.#host = services.machines.hostOf(run.agent, run.launch.env) as Host;
    this.#address = { project: this.#remote.project, key: run.agent.record.key };
  }

  get #remote(): Remote {
    return this.run.agent.record.remote as Remote;
  }

  #updateRemote(change: Partial<Remote>): void {
    this.run.agent.update({ remote: { ...this.#remote, ...change } });
  }

  /** Never rejects. With `interrupted` and the phase `queued`, the turn goes back to the queue. */
  async course(): Promise<Ending> {
    const { run } = this;
    const { record } = run.turn;
    const host = this.#host;
    run.clock.pause();
    host.running.set(this.#address.key, (update) => this.#onUpdate(update));
    inBackground(host.changes.until(() => this.#showActivity(), this.#detached.signal));
    try {
      const ending = await this.#handOverAndFollow();
      return ending.outcome === "blocked" && run.stopped?.outcome !== "aborted" ? ending : (run.stopped ?? ending);
    } catch (error) {
      if (run.stopped?.outcome === "interrupted") run.update({ phase: "queued" });
      if (error instanceof HostGone) return this.#lost();
      if (record.phase === "queued" && !run.stopped) run.turn.startError = error;
      return run.stopped ?? failure(error);
    } finally {
      this.#detached.abort();
      host.running.delete(this.#address.key);
    }
  }

  async #handOverAndFollow(): Promise<Ending> {
    const { run } = this;
    const { agent, launch, turn } = run;
    if (!turn.record.handedOver) await this.#handOver();
    const worktree = agent.workspace(launch.env).worktree as Worktree;
    return run.waitFor({ steer: (more) => this.#steer(more), abort: () => this.#abort() }, () => {
      if (turn.record.stop) run.stop(turn.record.stop);
      return this.#host.retryAfterCuts(() => this.#follow(worktree), this.#detached.signal);
    });
  }

  async #handOver(): Promise<void> {
    const { run } = this;
    const { agent, launch, signal, turn } = run;
    const { record, config } = agent;
    // An agent that may run on `any` machine had none when its message was checked.
    await refuseSecretCommands(record.spec, turn.record.allow, { config, env: launch.env });
    const prepare = (): Promise<Workspace> => {
      signal.throwIfAborted();
      // Nothing is copied in or set up here: the set-up command runs there.
      return agent.prepareFiles(launch, signal, { copy: [] });
    };
    const worktree = (await (this.#remote.files ? prepare() : fewAtOnce("preparing", prepare))).worktree as Worktree;
    const files = stampOfFiles(worktree);
    if (files !== this.#remote.files) {
      const sending = sendingFor(run, worktree.root);
      const leftOut = await this.#host.retryAfterCuts(
        () => sendFiles(worktree, this.#host, this.#address, sending),
        signal,
      );
      this.#updateRemote({ files, leftOut });
    }
    const since = this.#remote.seen;
    const lost = since === 0 && !record.savedConversation ? await recap(this.services.store, record.key) : "";
    const earlier = since === 0 && (record.savedConversation || lost) && afterMove(lost);
    signal.throwIfAborted();
    const opening = paragraphs(earlier, record.note);
    agent.update({ note: undefined });
    const { messages, violations } = turn.record.result;
    const kept = turn.record.returns ? { messages, violations } : undefined;
    run.update({ handedOver: { opening, since, earlier: kept }, urgent: true, sync: undefined });
    agent.save(turn.record);
  }

  async #follow(worktree: Worktree): Promise<Ending> {
    const { run } = this;
    const { record } = run.turn;
    if (record.stop) this.#abort();
    const end = await this.#host.ask("turn", orderFor(run, this.services, this.#address, worktree));
    if (!end) throw new HostGone(`${this.#host.name} no longer has its files`);
    this.#applyUpdate(end);
    await this.#fetch(worktree, end);
    const { outcome } = end.ending;
    const problem = problemIn(end.ending);
    if (!end.delivered && problem && !run.stopped) run.turn.startError = Refusal.from(problem);
    if (outcome === "over_budget")
      return { outcome, error: `It used the share of the budget that ${this.#host.name} had.` };
    // The daemon there has gone on after crashes as often as it may, so the turn must not wait again here.
    if (outcome === "interrupted") run.update({ phase: "delivered" });
    return { ...end.ending, deliberate: true };
  }

  async #fetch(worktree: Worktree, { files, fetched, conversation }: TurnEnding): Promise<void> {
    const { run } = this;
    const { record } = run.turn;
    const refused = await fetchFiles(worktree, this.#host, this.#remote, record.number ?? 0, files);
    if (refused.length > 0)
      run.violation(
        new Refusal("denied_write", `Not fetched from ${this.#host.name}: ${inWords(refused)}`, sortedNames(refused)),
      );
    await readChanges(worktree.journal(), record);
    this.#updateRemote({ fetched, files: stampOfFiles(worktree) });
    const { kept, store } = worktree.checkout;
    const { key, session } = run.agent.record;
    using _ = kept.protect();
    const version = conversation && `100600 ${await kept.put(Buffer.from(conversation, "base64"))}`;
    store.atomically(() => {
      if (record.phase === "delivered" && this.#remote.job) {
        run.agent.update({ savedConversation: version && session ? { session, version } : undefined });
        store.journal.unpin(conversationPin(key));
        store.journal.pin(conversationPin(key), version ? [version] : []);
      }
      run.agent.save(record);
    });
    // A pod stays until it has been told this.
    const tell = (): Promise<unknown> => this.#host.ask("fetched", { ...this.#address, id: idThere(record) });
    this.#host.retryAfterCuts(tell, new AbortController().signal).catch(() => {});
  }

  #onUpdate(sent: unknown): void {
    try {
      this.#applyUpdate(parse(updateSchema, sent, `An update from ${this.#host.name}`));
    } catch (error) {
      this.run.stop(failure(error));
    }
  }

  /** The frames are stored together with the number of the last, so none is lost or comes twice. */
  #applyUpdate(sent: Update): void {
    const { agent, turn, clock } = this.run;
    const { record } = turn;
    const { frames, delivered, activity, stalled, result, spec, agent: there } = this.run.secrets.redactAll(sent);
    const { spent, ...facts } = there;
    const fresh = frames.filter(({ seq }) => seq > this.#remote.seen);
    if (spec.backend !== agent.record.spec.backend) agent.amend({ backend: spec.backend });
    agent.update(facts);
    agent.updateSpec({ choice: spec.choice, fallback: spec.fallback });
    const { lost } = record;
    Object.assign(record.result, result, lost && { resumed: lost.times + (result.resumed ?? 0) });
    const { messages = [], violations = [] } = record.handedOver?.earlier ?? {};
    record.result.messages = [...messages, ...result.messages];
    record.result.violations = [...violations, ...result.violations];
    if (!Bun.deepEquals(result.data, sent.result.data)) record.result.redacted = true;
    record.result.warning = [lost?.why, this.#leftOutWarning(), result.warning].filter(Boolean).join(" ") || undefined;
    this.services.store.atomically(() => {
      for (const { seq, at, turn: _, ...body } of fresh)
        if (!OWN_FRAMES.includes(body.type)) agent.addFrame(record, body as FrameBody);
      this.#updateRemote({ seen: fresh.at(-1)?.seq ?? this.#remote.seen });
      agent.save(record);
    });
    if (delivered && record.phase === "queued") agent.markDelivered(record);
    for (const { type, text } of fresh)
      if (type === "msg") agent.notify(record, "message", `says: ${oneLine(`${text}`, 300)}`);
    if (stalled && !clock.stalled) agent.notify(record, "stalled", `has stalled: ${activity}`);
    clock.stalled = stalled;
    this.#activity = activity;
    this.#showActivity();
    this.#countUsage(spent, sent.ending !== undefined);
  }

  #leftOutWarning(): string | undefined {
    const { leftOut = [] } = this.#remote;
    if (leftOut.length === 0) return undefined;
    return `Not sent to ${this.#host.name}, as secret or hidden: ${inWords(leftOut)}. If the agent needs a file with a secret, name it in send_files.`;
  }

  /** `total` is over all the agent's turns. */
  #countUsage(total: Spent, hasEnded: boolean): void {
    const { agent, turn } = this.run;
    const more = { ...NOTHING };
    for (const unit of Object.keys(more) as (keyof Spent)[])
      more[unit] = Math.max(total[unit] - agent.record.spent[unit], 0);
    if (more.input + more.output + more.cached === 0) return;
    agent.spend(turn.record, more);
    const budget = budgetFor(this.run, this.services);
    if ((budget.usd || budget.tokens) && !hasEnded)
      this.#host.ask("budget", { ...this.#address, budget }).catch(() => {});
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
    const { taken } = await this.#host.retryAfterCuts(() => this.#host.ask("steer", request), this.run.signal);
    return taken;
  }

  /** `interrupted` means that this daemon is leaving. Any other stop is stored, and so reaches a host that is away. */
  #abort(): void {
    const { agent, turn, stopped } = this.run;
    if (!stopped || stopped.outcome === "interrupted") {
      this.#detached.abort();
      return;
    }
    const { deliberate: _, ...ending } = stopped;
    this.run.update({ stop: ending });
    this.services.store.ifRoom(() => agent.save(turn.record));
    if (this.#host.connected)
      this.#host.ask("stop", { ...this.#address, id: idThere(turn.record), ending }).catch(() => {});
  }

  /** The agent starts again on another pod, or in a new folder, from its work as it was last fetched. */
  #lost(): Ending {
    const { agent, turn, stopped, transcript } = this.run;
    const { record } = turn;
    const hadBegun = this.#remote.seen > (record.handedOver?.since ?? Infinity);
    agent.update({ remote: undefined });
    this.run.update({ handedOver: undefined });
    const why = `${this.#host.name} went away in mid-turn, and what the turn had changed there was lost.`;
    if (stopped && stopped.outcome !== "interrupted") return stopped;
    if (hadBegun) {
      const times = (record.lost?.times ?? 0) + 1;
      this.run.update({ lost: { why: `${why} It started again from the files of its last turn.`, times } });
      if (times > MOST_LOSSES) return { outcome: "failed", error: why };
      transcript.note({ type: "resumed", text: why });
    }
    this.run.update({ phase: "queued" });
    return { outcome: "interrupted" };
  }
}
