#include "conformance/safetensors.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "foreign_locale.hpp"
#include "read_file.hpp"
#include "system.hpp"

namespace weft::detail { namespace {

using test::TemporaryFolder;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

using File = std::vector<std::byte>;

Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

File file_of(const std::string& header, const std::string& data = "") {
  const std::uint64_t size = header.size();
  const std::string whole = text_of(std::as_bytes(std::span(&size, 1))) + header + data;
  const Bytes bytes = bytes_of(whole);
  return {bytes.begin(), bytes.end()};
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
}

void expect_refused(const File& file, const std::string& cause, ErrorCode code = ErrorCode::bad_format) {
  const Status status = parse_safetensors(file, "model.safetensors").status();
  EXPECT_EQ(status.code(), code) << text_of(file);
  EXPECT_THAT(status.message(), AllOf(StartsWith("model.safetensors: "), HasSubstr(cause))) << text_of(file);
}

static_assert(stored_dtype<float>() == "F32" && stored_dtype<double>() == "F64" && stored_dtype<float16>() == "F16");
static_assert(stored_dtype<bfloat16>() == "BF16" && stored_dtype<bool>() == "BOOL");
static_assert(stored_dtype<std::int64_t>() == "I64" && stored_dtype<std::uint8_t>() == "U8");

TEST(Safetensors, ReadsUnalignedDataInAnyOrderAndSpacing) {
  const File file = file_of(R"( { "b" : { "data_offsets" : [ 1 , 5 ] , "shape" : [ ] , "dtype" : "F32" } ,)"
                            "\n\t" +
                                entry("a", "U8", "1,1", "0,1") + "}   ",
                            std::string("\x07\x00\x00\xC0\x3F", 5));
  const Safetensors contents = parse_safetensors(file, "file").value();
  ASSERT_EQ(contents.tensors.size(), 2U);
  const StoredTensor& b = contents.tensors[0];
  float value = 0;
  ASSERT_EQ(b.bytes.size(), sizeof value);
  std::memcpy(&value, b.bytes.data(), sizeof value);
  EXPECT_EQ(value, 1.5F);
  EXPECT_TRUE(b.name == "b" && b.dtype == "F32" && b.shape.empty());
  EXPECT_TRUE(find_named(contents.tensors, "a")->shape == Extents({1, 1}));
  EXPECT_EQ(text_of(find_named(contents.tensors, "a")->bytes), "\x07");
  EXPECT_EQ(find_named(contents.tensors, "c"), nullptr);
}

TEST(Safetensors, ReadsEmptyTensorsAndFiles) {
  const File file = file_of("{" + entry("a", "U8", "2", "0,2") + "," + entry("b", "F64", "3,0", "0,0") + "," +
                                entry("c", "I8", "0", "2,2") + "}",
                            "xy");
  const Safetensors contents = parse_safetensors(file, "file").value();
  EXPECT_TRUE(contents.tensors.at(1).shape == Extents({3, 0}) && contents.tensors.at(1).bytes.empty());
  for (const char* header : {"{}", R"({"__metadata__":{}})", R"({"__metadata__":null})"}) {
    EXPECT_TRUE(parse_safetensors(file_of(header), "file").ok()) << header;
  }
}

TEST(Safetensors, DecodesEscapes) {
  const File file = file_of(R"({"__metadata__":{"\u006b":"\"\\\/\b\f\n\r\t\u0000\u00e9\u20AC\ud83d\ude00é"}})");
  const Safetensors contents = parse_safetensors(file, "file").value();
  ASSERT_EQ(contents.metadata.size(), 1U);
  EXPECT_EQ(contents.metadata[0].name, "k");
  EXPECT_EQ(contents.metadata[0].value, std::string("\"\\/\b\f\n\r\t") + '\0' + "é€😀é");
}

TEST(Safetensors, KnowsEachDtypeSize) {
  const std::pair<std::size_t, std::vector<const char*>> bytes_of_four[] = {
      {2, {"F4"}},
      {3, {"F6_E2M3", "F6_E3M2"}},
      {4, {"BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"}},
      {8, {"U16", "I16", "F16", "BF16"}},
      {16, {"U32", "I32", "F32"}},
      {32, {"U64", "I64", "F64", "C64"}}};
  for (const auto& [size, dtypes] : bytes_of_four) {
    for (const char* dtype : dtypes) {
      const File file = file_of("{" + entry("a", dtype, "4", "0," + std::to_string(size)) + "}", std::string(size, 1));
      EXPECT_STREQ(parse_safetensors(file, "file").status().message(), "");
    }
  }
}

TEST(Safetensors, RefusesAHeaderOfImpossibleSize) {
  expect_refused({}, "0 bytes are too few");
  expect_refused(File(8, std::byte{0xFF}), "over the limit of 100000000");
  File file = file_of("{}");
  file.pop_back();
  expect_refused(file, "claims 2 bytes, but only 1 follow");
}

TEST(Safetensors, RefusesBadJson) {
  const auto value = [](const std::string& json) { return file_of(R"({"__metadata__":{"k":)" + json + "}}"); };
  expect_refused(file_of(""), "expected '{' at byte 0");
  expect_refused(file_of("[]"), "expected '{'");
  expect_refused(file_of("{} x"), "expected the end at byte 3");
  expect_refused(file_of(R"({"a" {}})"), "expected ':'");
  expect_refused(file_of(R"({"__metadata__":{},})"), "expected a string");
  expect_refused(file_of(R"({"__metadata__":{})"), "expected ',' or '}'");
  expect_refused(value("1"), "expected a string");
  expect_refused(value(std::string(100000, '[')), "expected a string");
  expect_refused(value("\"open"), "the end of the string");
  expect_refused(value("\"a\nb\""), "the end of the string");
  expect_refused(value(R"("\x")"), "an escape");
  expect_refused(value(R"("\u12g4")"), "four hexadecimal digits");
  for (const char* lone : {R"("\ud83d")", R"("\ude00\ud83d")", R"("\ud83d\u0041")"}) {
    expect_refused(value(lone), "a pair of surrogates");
  }
  for (const char* bad : {"\x80", "\xC0\xAF", "\xE2\x82", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xF8\x88\x80\x80"}) {
    expect_refused(value('"' + std::string(bad) + '"'), "expected UTF-8 at byte 22");
  }
  for (const char* count : {"-1", "+1", "01", "\"1\"", "9223372036854775808", "99999999999999999999999", "1,"}) {
    expect_refused(file_of("{" + entry("a", "U8", count, "0,1") + "}", "x"), "expected a whole number");
  }
  expect_refused(file_of("{" + entry("a", "U8", "1.0", "0,1") + "}", "x"), "expected ',' or ']'");
}

TEST(Safetensors, RefusesEntriesThatDoNotFitTheData) {
  const auto of = [](const std::string& entries) { return file_of("{" + entries + "}", "wxyz"); };
  expect_refused(of(entry("a", "F128", "1", "0,4")), R"(tensor "a" has the unknown dtype "F128")");
  expect_refused(of(entry("a", "F32", "2", "0,4")), "has 4 bytes, but F32 [2] takes 8");
  expect_refused(of(entry("a", "F32", "0", "0,4")), "has 4 bytes, but F32 [0] takes 0");
  expect_refused(of(entry("a", "F4", "9", "0,4")), "does not fill whole bytes");
  expect_refused(of(entry("a", "F32", "2", "0,8")), "ends at offset 8, but the file has only 4");
  expect_refused(of(entry("a", "F32", "1", "4,0")), "data_offsets [4, 0]");
  expect_refused(of(entry("a", "F32", "1", "0,4,4")), "data_offsets [0, 4, 4]");
  expect_refused(of(entry("a", "F32", "4611686018427387905", "0,4")), "impossible shape");
  expect_refused(of(entry("a", "U8", "0,4294967296,4294967296", "0,0")), "impossible shape");
  expect_refused(of(entry("a", "F32", "1,1,1,1,1,1,1,1,1", "0,4")), "more than 8 axes", ErrorCode::unsupported);
  expect_refused(of(entry("a", "U8", "3", "1,4")), "starts at offset 1, but the data before it ends at 0");
  expect_refused(of(entry("a", "U8", "3", "0,3")), "the last 1 bytes belong to no tensor");
  expect_refused(of(entry("a", "U8", "3", "0,3") + "," + entry("b", "U8", "2", "2,4")), R"("b" starts at offset 2)");
  expect_refused(of(R"("a":{"dtype":"F32","data_offsets":[0,4]})"), "has no shape");
  expect_refused(of(R"("a":{"strides":[1]})"), R"(field "strides")");
}

TEST(Safetensors, RefusesDuplicates) {
  expect_refused(file_of("{" + entry("a", "U8", "1", "0,1") + "," + entry("\\u0061", "U8", "1", "1,2") + "}", "xy"),
                 R"(tensor "a" occurs twice)");
  expect_refused(file_of(R"({"__metadata__":{"k":"1","j":"","k":"2"}})"), R"(metadata key "k" occurs twice)");
  expect_refused(file_of(R"({"__metadata__":{},"__metadata__":{}})"), "__metadata__ occurs twice");
  expect_refused(file_of(R"({"a":{"shape":[],"shape":[]}})"), R"(repeated field "shape")");
}

TEST(Safetensors, WritesAlignedDataTheSameInAnyLocale) {
  const TemporaryFolder folder;
  const std::string many(1234, 'x');
  const Safetensors contents{
      {{"b", "U8", {1234}, bytes_of(many)}, {"e", "F32", {0, 2}, {}}, {"s", "F64", {}, bytes_of("01234567")}},
      {{"k\n", "\"é\\"}}};
  const test::ForeignLocale locale;
  const Status status = write_safetensors(folder / "file", contents);
  ASSERT_STREQ(status.message(), "");

  std::string header = R"({"__metadata__":{"k\u000a":"\"é\\"},)" + entry("b", "U8", "1234", "8,1242") + "," +
                       entry("e", "F32", "0,2", "8,8") + "," + entry("s", "F64", "", "0,8") + "}";
  header.resize(round_up(std::ssize(header), 8), ' ');
  const File file = read_file(folder / "file").value();
  EXPECT_EQ(text_of(file), text_of(file_of(header, "01234567" + many)));
  EXPECT_EQ(parse_safetensors(file, "file").value().metadata.at(0).value, contents.metadata[0].value);
}

TEST(Safetensors, WritesMetadataWithNoTensors) {
  const TemporaryFolder folder;
  const std::string large(200000, 'v');
  write_safetensors(folder / "file", {{}, {{"k", large}}}).check();
  const Safetensors contents = parse_safetensors(read_file(folder / "file").value(), "file").value();
  EXPECT_TRUE(contents.tensors.empty());
  EXPECT_EQ(contents.metadata.at(0).value, large);
}

TEST(Safetensors, AFailedWriteLeavesTheFileAsItWas) {
  const TemporaryFolder folder;
  const std::string path = folder / "file";
  write_safetensors(path, {}).check();
  const auto expect_failure = [&](const Status& status, const char* cause) {
    EXPECT_THAT(status.message(), AllOf(StartsWith(path + ": "), HasSubstr(cause)));
    EXPECT_EQ(read_file(path).value(), file_of(R"({"__metadata__":{}}     )"));
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  };
  const StoredTensor one{"a", "U8", {1}, bytes_of("x")};
  expect_failure(write_safetensors(path, {{one, one}, {}}), "occurs twice");
  expect_failure(write_safetensors(path, {{{"a", "F32", {1}, one.bytes}}, {}}), "do not fit");
  expect_failure(write_safetensors(path, {{{"a", "U8", {-1, -1}, one.bytes}}, {}}), "impossible shape");
  expect_failure(write_safetensors(path, {{{"__metadata__", "U8", {1}, one.bytes}}, {}}), "may be named");
  expect_failure(write_safetensors(path, {{}, {{"k", "\xFF"}}}), "not UTF-8");
}

TEST(File, WritesThroughALink) {
  NEEDS_LINKS();
  const TemporaryFolder folder;
  std::filesystem::create_symlink("target", folder / "link");
  const Bytes pieces[] = {bytes_of("a"), {}, bytes_of("b")};
  write_file(folder / "link", pieces).check();
  EXPECT_EQ(text_of(read_file(folder / "target").value()), "ab");
}

TEST(File, ReplacesWhatALinkPointsToAndKeepsItsMode) {
  NEEDS_LINKS();
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const Bytes pieces[] = {bytes_of("new")};
  write_file(folder / "target", {}).check();
  fs::permissions(folder / "target", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("target", folder / "link");
  write_file(folder / "link", pieces).check();
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(text_of(read_file(folder / "target").value()), "new");
  EXPECT_EQ(fs::status(folder / "target").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(File, WritersTakeTurnsAndReuseTheDraftOfAKilledRun) {
  const TemporaryFolder folder;
  const auto write = [&](const std::string& name, char letter, std::size_t size) {
    const std::string text(size, letter);
    const Bytes pieces[] = {bytes_of(text)};
    EXPECT_STREQ(write_file(folder / name, pieces).message(), "");
  };
  const auto rewrite = [&](char letter) {
    for (int round = 0; round < 10; ++round) {
      write("file", letter, 50000);
      const std::string text = text_of(read_file(folder / "file").value());
      EXPECT_TRUE(text == std::string(50000, text.at(0)));
    }
  };
  write("file.part", 'x', 90000);
  std::thread other(rewrite, 'a');
  rewrite('b');
  other.join();
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(File, ErrorsNameTheFileAndTheCause) {
  const TemporaryFolder folder;
  const std::string path = folder / "missing/file";
  EXPECT_EQ(read_file(path).status().code(), ErrorCode::io);
  EXPECT_EQ(read_file(path).status().message(), path + ": cannot open: No such file or directory");
  EXPECT_EQ(write_file(path, {}).message(), path + ": cannot create: No such file or directory");
#ifdef _WIN32
  EXPECT_EQ(read_file(folder.path()).status().message(), folder.path() + ": cannot open: Is a directory");
#else
  EXPECT_EQ(read_file(folder.path()).status().message(), folder.path() + ": cannot read: Is a directory");
#endif
}

}}  // namespace weft::detail
