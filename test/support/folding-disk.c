// A FUSE file system that shows a folder as a Mac's disk would: a name keeps the spelling that it was given, and is
// found in any letter case and with its accents composed or decomposed. Usage: folding-disk FOLDER MOUNT_POINT
#define FUSE_USE_VERSION 31
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fuse3/fuse.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <utf8proc.h>

typedef struct fuse_file_info *Open;
typedef const char *Name;

static int is_ascii(Name name) {
  while (*name > 0 && *name < 127) name++;
  return *name == 0;
}

/** A name that is not UTF-8 stands for itself. */
static char *folded(Name name) {
  utf8proc_uint8_t *result;
  int options = UTF8PROC_NULLTERM | UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD;
  return utf8proc_map((const utf8proc_uint8_t *)name, 0, &result, options) < 0 ? strdup(name) : (char *)result;
}

static int is_same_name(Name a, Name b) {
  if (is_ascii(a) && is_ascii(b)) return strcasecmp(a, b) == 0;
  char *x = folded(a), *y = folded(b);
  int same = strcmp(x, y) == 0;
  free(x);
  free(y);
  return same;
}

/** Writes to `real` the path in the folder beneath, with each name that exists spelled as it is there. */
static char *resolve(Name path, char *real) {
  char names[PATH_MAX], *rest = strcpy(names, path);
  struct stat stats;
  strcpy(real, ".");
  for (char *name; (name = strtok_r(rest, "/", &rest));) {
    char *end = real + strlen(real);
    sprintf(end, "/%s", name);
    if (lstat(real, &stats) == 0) continue;
    *end = 0;
    DIR *folder = opendir(real);
    struct dirent *entry = NULL;
    while (folder && (entry = readdir(folder)) && !is_same_name(entry->d_name, name)) {}
    sprintf(end, "/%s", entry ? entry->d_name : name);
    if (folder) closedir(folder);
  }
  return real;
}

#define REAL(path) resolve(path, (char[2 * PATH_MAX]){0})
static int answer(long result) { return result < 0 ? -errno : result; }

static int on_getattr(Name p, struct stat *s, Open f) { return answer(f ? fstat(f->fh, s) : lstat(REAL(p), s)); }
static int on_mknod(Name p, mode_t mode, dev_t device) { return answer(mknod(REAL(p), mode, device)); }
static int on_mkdir(Name p, mode_t mode) { return answer(mkdir(REAL(p), mode)); }
static int on_unlink(Name p) { return answer(unlink(REAL(p))); }
static int on_rmdir(Name p) { return answer(rmdir(REAL(p))); }
static int on_symlink(Name target, Name p) { return answer(symlink(target, REAL(p))); }
static int on_link(Name from, Name to) { return answer(link(REAL(from), REAL(to))); }
static int on_chmod(Name p, mode_t mode, Open f) { return answer(f ? fchmod(f->fh, mode) : chmod(REAL(p), mode)); }
static int on_chown(Name p, uid_t u, gid_t g, Open f) { return answer(f ? fchown(f->fh, u, g) : lchown(REAL(p), u, g)); }
static int on_truncate(Name p, off_t size, Open f) { return answer(f ? ftruncate(f->fh, size) : truncate(REAL(p), size)); }
static int on_read(Name p, char *bytes, size_t size, off_t at, Open f) { return answer(pread(f->fh, bytes, size, at)); }
static int on_write(Name p, Name bytes, size_t size, off_t at, Open f) { return answer(pwrite(f->fh, bytes, size, at)); }
static int on_statfs(Name p, struct statvfs *s) { return answer(statvfs(".", s)); }
static int on_release(Name p, Open f) { return answer(close(f->fh)); }

static int on_utimens(Name p, const struct timespec times[2], Open f) {
  return answer(f ? futimens(f->fh, times) : utimensat(AT_FDCWD, REAL(p), times, AT_SYMLINK_NOFOLLOW));
}

static int on_readlink(Name p, char *target, size_t size) {
  int length = answer(readlink(REAL(p), target, size - 1));
  return length < 0 ? length : (target[length] = 0);
}

static int on_create(Name p, mode_t mode, Open f) {
  int fd = answer(open(REAL(p), f->flags, mode));
  f->fh = fd;
  return fd < 0 ? fd : 0;
}

static int on_open(Name p, Open f) { return on_create(p, 0, f); }

static int on_readdir(Name p, void *list, fuse_fill_dir_t add, off_t at, Open f, enum fuse_readdir_flags flags) {
  DIR *folder = fdopendir(dup(f->fh));
  if (!folder) return -errno;
  rewinddir(folder);
  for (struct dirent *entry; (entry = readdir(folder));)
    add(list, entry->d_name, &(struct stat){.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)}, 0, 0);
  return closedir(folder);
}

/** A rename to another spelling of the same name changes the spelling. One onto another file keeps that file's. */
static int on_rename(Name from, Name to, unsigned flags) {
  char *source = REAL(from), *target = REAL(to);
  if (strcmp(source, target) == 0) strcpy(strrchr(target, '/'), strrchr(to, '/'));
  return answer(renameat2(AT_FDCWD, source, AT_FDCWD, target, flags));
}

/** The kernel takes each spelling for a file of its own, so it may remember nothing. */
static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config) {
  config->entry_timeout = config->attr_timeout = config->negative_timeout = 0;
  config->use_ino = config->hard_remove = config->nullpath_ok = 1;
  return NULL;
}

int main(int count, char **arguments) {
  static const struct fuse_operations operations = {
      .getattr = on_getattr, .readlink = on_readlink, .mknod = on_mknod,   .mkdir = on_mkdir,
      .unlink = on_unlink,   .rmdir = on_rmdir,       .rename = on_rename, .symlink = on_symlink,
      .link = on_link,       .chmod = on_chmod,       .chown = on_chown,   .truncate = on_truncate,
      .open = on_open,       .read = on_read,         .write = on_write,   .statfs = on_statfs,
      .release = on_release, .opendir = on_open,      .init = on_init,     .releasedir = on_release,
      .readdir = on_readdir, .create = on_create,     .utimens = on_utimens};
  if (count != 3 || chdir(arguments[1]) != 0) return 2;
  // It unmounts itself when the tests that started it have ended, however they end.
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  umask(0);
  char *options[] = {arguments[0], "-f", "-s", "-o", "default_permissions,auto_unmount", arguments[2]};
  int status = fuse_main(6, options, &operations, NULL);
  rmdir(arguments[1]);
  rmdir(arguments[2]);
  return status;
}
