import { endMarked, MARK_PREFIX } from "./marks.ts";

const mark = process.argv[2];
if (mark?.startsWith(MARK_PREFIX)) await endMarked(mark);
