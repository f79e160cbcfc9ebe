/** What both the backends and the store know of a conversation. */

export interface Choice {
  /** A model's id, or a full name that the backend's list lacks. Absent, the backend's own default. */
  model?: string;
  effort?: string;
}

/** A model of any backend, for an agent to move to. */
export interface BackendChoice {
  backend: string;
  choice: Choice;
}

export interface Prompt {
  /** Always a message for the model, even if it starts like one of the backend's commands. */
  text: string;
  images: { path: string; mimeType: string; base64: string }[];
}

/** A stored conversation to go on with, or to copy. */
export interface SessionSource {
  session: string;
  fork: boolean;
}
