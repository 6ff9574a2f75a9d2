// Joins the parts: which chat is open, and which replies are being written.
import { append, choose, historyOf, newChat, pathOf } from "./chat.js";
import { ChatStore } from "./chat_store.js";
import { announce, button, find, onAction, patch, tag } from "./dom.js";
import { endingOf } from "./message_view.js";
import { ModelMenu } from "./model_menu.js";
import { paced } from "./pacing.js";
import { writeReply } from "./reply.js";
import { Settings } from "./settings.js";
import { download } from "./sharing.js";
import { Sidebar } from "./sidebar.js";
import { thisTab } from "./storage.js";
import { fit, isComposing, isTouch, sendOnEnter } from "./text_box.js";
import { Transcript } from "./transcript.js";

/** @import {Chat, Message} from "./chat.js" */
/** @import {Tag} from "./dom.js" */

const FRAME_MS = 30;
const SAVE_MS = 3000;

/** A reply goes on while another chat is open. @type {Map<Chat, AbortController>} */
const writing = new Map();
let current = newChat();
let lastFailed = false;

const box = find("#prompt", HTMLTextAreaElement);
const store = new ChatStore((chat) => writing.has(chat));
const settings = new Settings();
const models = new ModelMenu();
const sidebar = new Sidebar(store, { changed: show, remove });
const transcript = new Transcript({
  edit: (index, text) => say(text, current.messages[index].parent),
  regenerate,
  choose(index) {
    choose(current, index);
    store.save(current);
    show();
  },
});

const draftKey = (chat = current) => `lodger.draft.${store.idOf(chat)}`;
const saveReplies = () => writing.forEach((_, chat) => store.save(chat));
const showProgress = paced(() => writing.has(current) && transcript.showProgress(current), FRAME_MS);
const saveProgress = paced(() => {
  saveReplies();
  showFrame();
}, SAVE_MS);

function focusBox() {
  if (!isTouch()) box.focus();
}

function showNotices() {
  /** @type {Tag[]} */
  const notices = [];
  /** @type {(text: string, ...buttons: Tag[]) => number} */
  const add = (text, ...buttons) =>
    notices.push(tag("p", { class: "notice error" }, [tag("span", {}, [text]), ...buttons]));
  const cause = "The browser's storage is full or turned off, so";
  if (models.problem && !current.messages[current.last]?.error) add(models.problem, button("reconnect", "Try again"));
  if (settings.unsaved) add(`${cause} your settings last only until this tab closes.`);
  if (store.unsaved.size > 0) {
    add(`${cause} your latest messages are not saved. Delete old chats to make room.`, button("download", "Download"));
  }
  patch(find("#notices", HTMLElement), notices);
}

/** Everything but the messages. */
function showFrame() {
  const id = store.idOf(current);
  if (location.hash.slice(1) !== id) history.replaceState(null, "", `#${id}`);
  document.title = current.title ? `${current.title} · Lodger` : "Lodger";
  sidebar.show(current);
  showNotices();
  const [action, label] = writing.has(current) ? ["stop", "Stop"] : ["send", "Send"];
  Object.assign(find("#send", HTMLElement), { ariaLabel: label, title: label }).dataset.action = action;
}

function show() {
  showFrame();
  transcript.show(current, writing.has(current));
}

/** @param {string} text */
function setDraft(text) {
  box.value = text;
  thisTab.set(draftKey(), text);
  fit(box);
}

/** @param {Chat} chat */
function open(chat) {
  current = chat;
  if (location.hash.slice(1) !== store.idOf(chat)) history.pushState(null, "", `#${store.idOf(chat)}`);
  models.prefer(
    pathOf(chat)
      .map((index) => chat.messages[index].model)
      .findLast(Boolean),
  );
  setDraft(thisTab.get(draftKey()));
  show();
}

/** @param {Chat} chat */
function visit(chat) {
  sidebar.setOpen(false);
  open(chat);
  focusBox();
}

/** @param {Chat} chat */
function remove(chat) {
  writing.get(chat)?.abort();
  writing.delete(chat);
  thisTab.set(draftKey(chat), "");
  store.remove(chat);
  if (chat === current) open(newChat());
}

/** Writes the reply that ends the open chat. */
async function answer() {
  const chat = current;
  const reply = chat.messages[chat.last];
  const control = new AbortController();
  writing.set(chat, control);
  store.save(chat);
  show();
  transcript.follow();
  focusBox();
  announce("Writing a reply.");

  const prepare = async () => {
    const model = await models.require(lastFailed);
    reply.model = model.id;
    return settings.request(model, historyOf(chat));
  };
  await writeReply(reply, prepare, control.signal, () => {
    showProgress();
    saveProgress();
  });
  lastFailed = reply.end === "failed";
  const wasDeleted = !writing.delete(chat);
  if (wasDeleted) return;
  store.save(chat);
  show();
  announce(
    chat === current ? `${transcript.lastAnswer()} ${endingOf(reply)}` : `The reply in ${chat.title} has ended.`,
  );
}

/** @param {string} content @param {number} parent */
function say(content, parent) {
  append(current, { role: "user", parent, content });
  append(current, { role: "assistant", parent: current.last, content: "" });
  answer();
}

/** @param {number} index */
function regenerate(index) {
  const { parent, content, reasoning } = current.messages[index];
  /** @type {Message} */
  const reply = { role: "assistant", parent, content: "" };
  // An empty try is not worth keeping as a version.
  if (index === current.last && !content && !reasoning) current.messages[index] = reply;
  else append(current, reply);
  answer();
}

function send() {
  const text = box.value;
  if (writing.has(current) || !text.trim()) return;
  setDraft("");
  say(text, current.last);
}

const stop = () => writing.get(current)?.abort();
const chatAt = (/** @type {string} */ hash) => store.find(hash.slice(1)) ?? newChat();
const connect = () => models.load().then(showNotices);

onAction(document.body, {
  send,
  stop,
  new: () => visit(newChat()),
  skip: () => box.focus(),
  jump() {
    transcript.follow();
    focusBox();
  },
  settings: () => settings.edit(models.chosen).then(showNotices),
  reconnect: connect,
  download: () => download("lodger-chats.json", [...store.unsaved]),
});
find("#chats", HTMLElement).addEventListener("click", (event) => {
  if (!(event.target instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(chatAt(event.target.hash));
});
sendOnEnter(box, send);
box.addEventListener("input", () => thisTab.set(draftKey(), box.value));
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || isComposing(event) || document.querySelector("dialog[open]")) return;
  if (!sidebar.setOpen(false)) stop();
});
document.addEventListener("visibilitychange", saveReplies);
addEventListener("pagehide", saveReplies);
addEventListener("beforeunload", (event) => {
  if (store.unsaved.size > 0) event.preventDefault();
});
addEventListener("popstate", () => open(chatAt(location.hash)));
addEventListener("storage", () => {
  store.refresh();
  settings.applyTheme();
  const wasDeleted = current.last >= 0 && !store.idOf(current);
  if (!wasDeleted) return show();
  const typed = box.value;
  open(newChat());
  setDraft([box.value, typed].filter(Boolean).join("\n\n"));
});

settings.applyTheme();
models.prefer(store.list()[0]?.messages.at(-1)?.model);
current = chatAt(location.hash);
showFrame();
visit(current);
connect();
