import { inBackground } from "../background.ts";
import { orUndo } from "../waiting.ts";

/** The part of a `Conversation` that is the same on every backend: how it opens, closes and loses its process. */
export abstract class HostedConversation {
  readonly #lost = Promise.withResolvers<string>();
  readonly lost: Promise<string> = this.#lost.promise;
  #closing?: Promise<void>;

  /** Ends the running turn, and lets go of all that the conversation holds. Called once. */
  protected abstract release(): Promise<void>;

  close(): Promise<void> {
    this.#closing ??= this.release();
    return this.#closing;
  }

  /** Gives the conversation once `setUp` is done, or closes it if that fails. */
  protected async openedBy(setUp: Promise<unknown>): Promise<this> {
    await orUndo(setUp, () => this.close());
    return this;
  }

  protected lose(reason: string): void {
    if (!this.#closing) this.#lost.resolve(reason);
    inBackground(this.close());
  }
}
