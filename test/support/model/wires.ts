import { chat } from "./chat.ts";
import { gemini } from "./gemini.ts";

export const wires = [chat, gemini];
