import { endTagged, TAG_PREFIX } from "./tags.ts";

const tag = process.argv[2];
if (tag?.startsWith(TAG_PREFIX)) await endTagged(tag);
