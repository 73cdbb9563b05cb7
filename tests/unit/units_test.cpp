#include "base/units.h"

#include "support.h"

#include <rapidcheck/gtest.h>

namespace tranche {
namespace {

TEST(Size, ReadsEverySpellingOfTheContract) {
  const std::pair<const char*, std::uint64_t> cases[] = {
      {"18Gi", 18 * kGiB},   {"500M", 500'000'000},    {"1.5 GiB", 3 * kGiB / 2}, {"18g", 18 * kGiB},
      {"512m", 512 * kMiB},  {"18GB", 18'000'000'000}, {"18G", 18'000'000'000},   {" 2gib ", 2 * kGiB},
      {"1048576", kMiB},     {"2e9", 2'000'000'000},   {"1.2E+9", 1'200'000'000}, {".5Gi", kGiB / 2},
      {"2048Ki", 2 * kMiB},  {"2000k", 2'000'000},     {"1Ti", 1024 * kGiB},      {"0.1G", 100'000'000},
      {"2097152B", 2 * kMiB}};
  for (const auto& [spelling, bytes] : cases) EXPECT_EQ(parse_bytes(spelling), bytes) << spelling;
  EXPECT_EQ(parse_size("25%"), Size(Share::percent(25)));
  EXPECT_EQ(parse_size("12.5 %"), Size(Share{1250}));
}

TEST(Size, RefusesWhatIsNoSize) {
  for (const char* spelling : {"", "Gi", "-1", "-1Gi", "8Gx", "1,5Gi", "1.2.3Gi", "1Gi1", "0x10Gi", "nan", "1 G i"}) {
    EXPECT_THAT(refusal([&] { parse_size(spelling); }), HasSubstr("is not a size")) << spelling;
  }
  for (const char* spelling : {"0", "0Gi", "1Ki"}) {
    EXPECT_THAT(refusal([&] { parse_size(spelling); }), HasSubstr("at least 1Mi")) << spelling;
  }
  for (const char* spelling : {"16Ei", "18446744073709551615Gi", "1e127"}) {
    EXPECT_THAT(refusal([&] { parse_size(spelling); }), HasSubstr("too large")) << spelling;
  }
  EXPECT_THAT(refusal([] { parse_size("0%"); }), HasSubstr("out of range"));
}

TEST(Size, HintsAtTheUnitOfASmallBareNumber) {
  EXPECT_THAT(refusal([] { parse_size("18"); }), HasSubstr("18Gi"));
}

RC_GTEST_PROP(Size, SurvivesBeingSpelt, ()) {
  const auto unit = *rc::gen::element<std::uint64_t>(1, 1000, 1'000'000, kMiB);
  const std::uint64_t bytes = kMiB * 1000 + *rc::gen::inRange<std::uint64_t>(0, 1U << 29U) * unit;
  RC_ASSERT(parse_bytes(spell(Size(bytes))) == bytes);
  const Share share{*rc::gen::inRange<std::uint32_t>(1, 100'000)};
  RC_ASSERT(parse_share(spell(share)).basis_points == share.basis_points);
}

RC_GTEST_PROP(Size, FractionsAreExactInEverySpelling, ()) {
  const auto thousandths = *rc::gen::inRange<std::uint64_t>(2, 1'000'000);
  const std::string number = text("{}.{:03}{}", thousandths / 1000, thousandths % 1000, *rc::gen::element("", " "));
  RC_ASSERT(parse_bytes(number + *rc::gen::element("G", "GB", "gb")) == thousandths * 1'000'000);
  RC_ASSERT(parse_bytes(number + *rc::gen::element("Gi", "GiB", "gib", "g")) == thousandths * kGiB / 1000);
}

RC_GTEST_PROP(Size, AnyTextIsRefusedOrInRange, ()) {
  const auto spelling =
      *rc::gen::resize(8, rc::gen::container<std::string>(rc::gen::elementOf<std::string>("0199..eE+-GgiB ")));
  std::uint64_t bytes = kMiB;
  refusal([&] { bytes = parse_bytes(spelling); });
  RC_ASSERT(bytes >= kMiB && bytes <= 1ULL << 50U);
}

TEST(Duration, NeedsAUnit) {
  EXPECT_EQ(parse_duration("1.5s"), 1500ms);
  EXPECT_EQ(parse_duration("5m"), 5min);
  EXPECT_EQ(parse_duration("200 ms"), 200ms);
  EXPECT_THAT(refusal([] { parse_duration("10"); }), HasSubstr("10s"));
}

TEST(Text, QuotingKeepsAMessageOnOneLine) { EXPECT_EQ(quote("a\nb\x1b"), R"("a\x0ab\x1b")"); }

TEST(Text, QuotingEscapesTheControlsBeyondAscii) { EXPECT_EQ(quote("\xc2\x9bK \xc2\xa3"), "\"\\u009bK \xc2\xa3\""); }

TEST(Text, QuotingCutsBetweenCharacters) {
  const std::string start(298, 'a');
  EXPECT_EQ(quote(start + "\xe2\x82\xac"), '"' + start + "...\"");
}

TEST(Text, AnEmptyWordStaysAWordForAShell) { EXPECT_EQ(shell_word(""), "''"); }

}  // namespace
}  // namespace tranche
