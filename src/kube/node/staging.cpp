#include "kube/node/staging.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/state_directory.h"
#include "container/driver_files.h"
#include "launch/preflight.h"

namespace tranche::kube {
namespace {

namespace fs = std::filesystem;

using Files = std::map<std::string, std::string>;  // from the names that they get to where they are

// An absolute link, as Debian's alternatives make, leads to the driver's root and not to this container's.
std::string resolve_under(const std::string& root, fs::path path) {
  constexpr unsigned kMostLinks = 16;
  std::error_code error;
  for (unsigned links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    const fs::path target = fs::read_symlink(path, error);
    path = target.is_absolute() ? root / target.relative_path() : path.parent_path() / target;
  }
  return path;
}

std::optional<DriverPlace> driver_under(const std::string& root) {
  constexpr std::pair<const char*, const char*> kLayouts[] = {{"usr/lib/x86_64-linux-gnu", "usr/bin"},
                                                              {"usr/lib/aarch64-linux-gnu", "usr/bin"},
                                                              {"usr/lib64", "usr/bin"},
                                                              {"lib64", "bin"},
                                                              {"usr/lib", "usr/bin"}};
  for (const auto& [libraries, programs] : kLayouts) {
    DriverPlace place{root, text("{}/{}", root, libraries), text("{}/{}", root, programs)};
    if (launch::is_native_library(resolve_under(root, text("{}/{}", place.libraries, container::kCudaLibrary))))
      return place;
  }
  return std::nullopt;
}

void copy_all(const Files& files, const fs::path& directory) {
  std::map<std::string, fs::path> copies;
  for (const auto& [name, source] : files) {
    const fs::path path = directory / name;
    fs::create_directories(path.parent_path());
    const auto [first, is_new] = copies.emplace(source, path);
    is_new ? void(fs::copy_file(source, path)) : fs::create_hard_link(first->second, path);
    set_mode(path, 0755);
    const Fd copy = open_file(path, O_RDONLY);
    if (fsync(copy.get()) != 0) fail_errno("write", path.string());
  }
}

std::string stage(const Files& files, const std::string& mark, const std::string& shelf) {
  const std::string name = digest(mark), draft = shelf + "/draft";
  std::string directory = text("{}/{}", shelf, name);
  if (!exists(directory)) {
    remove_tree(draft);
    copy_all(files, draft);
    fs::rename(draft, directory);
  }
  for (const std::string& other : list_directory(shelf)) {
    if (other != name) remove_tree(text("{}/{}", shelf, other));
  }
  return directory;
}

}  // namespace

std::optional<DriverPlace> find_driver(const std::string& host, const std::optional<std::string>& named) {
  if (named) return driver_under(host + *named);
  for (const char* root : {"/run/nvidia/driver", "/home/kubernetes/bin/nvidia", ""}) {
    if (auto place = driver_under(host + root)) return place;
  }
  return std::nullopt;
}

std::string stage_driver(const DriverPlace& driver, const std::string& shelf) {
  Files files;
  for (const std::string& name : list_directory(driver.libraries)) {
    if (!container::is_driver_library(name)) continue;
    const std::string source = resolve_under(driver.root, text("{}/{}", driver.libraries, name));
    // The driver also loads its libraries by their full versions.
    if (launch::is_native_library(source)) files[name] = files[base_name(source)] = source;
  }
  for (const char* name : {"nvidia-smi", "nvidia-cuda-mps-control", "nvidia-cuda-mps-server"}) {
    const std::string source = resolve_under(driver.root, text("{}/{}", driver.programs, name));
    if (exists(source)) files[name] = source;
  }
  std::string mark;  // the version is in the names
  for (const auto& [name, source] : files) mark += text("{} {}\n", name, fs::file_size(source));
  return stage(files, mark, shelf);
}

std::string stage_programs(const std::string& installation, const std::string& shelf) {
  Files files{{"bin/tranche", installation + "/bin/tranche"}};
  for (const fs::path& path : fs::recursive_directory_iterator(installation + "/lib")) {
    if (fs::is_regular_file(path)) files[path.lexically_relative(installation)] = fs::canonical(path);
  }
  std::string mark;
  for (const auto& [name, source] : files) mark += name + digest(read_file(source, fs::file_size(source)).value_or(""));
  return stage(files, mark, shelf);
}

DeviceFiles device_files_of(const std::string& drivers, const std::string& mig_minors) {
  const auto pairs = [](const std::string& list) {
    std::vector<std::vector<std::string>> found;
    for (const std::string& line : split(list, "\n")) {
      if (std::vector<std::string> words = split(line, " "); words.size() == 2) found.push_back(std::move(words));
    }
    return found;
  };
  DeviceFiles files;
  for (const auto& driver : pairs(drivers)) {
    const unsigned number = parse_integer<unsigned>(driver[0]).value_or(0);
    if (driver[1] == "nvidiactl" || driver[1] == "nvidia-frontend") files["nvidiactl"] = makedev(number, 255);
    if (driver[1] == "nvidia-uvm")
      files.insert({{"nvidia-uvm", makedev(number, 0)}, {"nvidia-uvm-tools", makedev(number, 1)}});
    if (driver[1] != "nvidia-caps") continue;
    for (const auto& capability : pairs(mig_minors))
      files["nvidia-caps/nvidia-cap" + capability[1]] =
          makedev(number, parse_integer<unsigned>(capability[1]).value_or(0));
  }
  return files;
}

DeviceFiles device_files_in(const std::string& directory) {
  DeviceFiles files;
  for (const std::string& name : list_directory(directory)) {
    struct stat status {};
    if (name.starts_with("nvidia") && lstat(text("{}/{}", directory, name).c_str(), &status) == 0 &&
        S_ISCHR(status.st_mode))
      files[name] = status.st_rdev;
  }
  return files;
}

void make_device_files(const DeviceFiles& files) {
  for (const auto& [name, number] : files) {
    const fs::path path = fs::path("/dev") / name;
    fs::create_directories(path.parent_path());
    if (mknod(path.c_str(), S_IFCHR | 0666, number) != 0 && errno != EEXIST) fail_errno("create", path.string());
  }
}

}  // namespace tranche::kube
