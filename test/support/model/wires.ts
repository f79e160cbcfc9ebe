import { chat } from "./chat.ts";

export const wires = [chat];
