// Gives each target its seeds, and the inputs that once broke it.
#include <gmock/gmock.h>

#include <algorithm>

#include "base/file.h"
#include "target.h"

namespace tranche::fuzz {
namespace {

class Replay : public testing::TestWithParam<std::string> {
 protected:
  const Targets targets_ = all_targets();
  const Target& target_ = *std::ranges::find(targets_, GetParam(), &Target::name);
};

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const Target& target : all_targets()) names.push_back(target.name);
  return names;
}

// A seed that is refused would leave the fuzzer at the parser's front door.
TEST_P(Replay, SeedsAreAccepted) {
  ASSERT_FALSE(target_.seeds.empty());
  for (const std::string& seed : target_.seeds) EXPECT_EQ(run(target_, seed), std::nullopt) << seed;
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Replay, testing::ValuesIn(target_names()), [](const auto& one) { return one.param; });

TEST(Fuzz, FindingsStayFixed) {
  const Targets targets = all_targets();
  const std::vector<std::string> folders = list_directory(FINDINGS);
  ASSERT_FALSE(folders.empty());
  for (const std::string& name : folders) {
    const auto target = std::ranges::find(targets, name, &Target::name);
    ASSERT_NE(target, targets.end()) << name;
    for (const std::string& file : list_directory(text("{}/{}", FINDINGS, name))) {
      const std::string input = read_file(text("{}/{}/{}", FINDINGS, name, file)).value();
      EXPECT_NO_THROW(run(*target, input)) << name << "/" << file;
    }
  }
}

TEST(Fuzz, OnlyAPrintableErrorIsARefusal) {
  const Target echo{"echo", [](const std::string& input) { fail(Code::kInvalid, "{}", input); }};
  EXPECT_EQ(run(echo, "no"), "no");
  EXPECT_THROW(run(echo, "\x1b[2J"), Broken);
  EXPECT_THROW(run({"foreign", [](const std::string& input) { (void)input.at(0); }}, ""), std::out_of_range);
  EXPECT_THROW(surely([&] { echo.check("no"); }), Broken);
}

TEST(Fuzz, AReaderThatDependsOnItsPiecesIsFound) {
  EXPECT_NO_THROW(require_same_in_any_pieces("abc", [](const Pieces& pieces) { return join(pieces, ""); }));
  EXPECT_THROW(require_same_in_any_pieces("abc", [](const Pieces& pieces) { return pieces.front(); }), Broken);
}

}  // namespace
}  // namespace tranche::fuzz
