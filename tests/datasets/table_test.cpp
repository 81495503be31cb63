// CSV, text and IDX files.
#include <zlib.h>

#include <cmath>

#include "datasets/scratch.hpp"
#include "foreign_locale.hpp"
#include "io/status.hpp"
#include "support.hpp"
#include "weft/datasets/csv.hpp"
#include "weft/datasets/idx.hpp"
#include "weft/datasets/text.hpp"

namespace {

using namespace weft;
using namespace std::string_literals;
using datasets::CsvOptions;
using testing::ElementsAre;

class Files : public testing::Test {
 protected:
  datasets::Table table(std::string_view text, const CsvOptions& options = {}) const {
    return datasets::read_csv(scratch.write("a.csv", text), options).value();
  }

  std::vector<double> numbers(std::string_view text, const CsvOptions& options = {}) const {
    const datasets::Table all = table(text, options);
    return all.numbers<double>(all.columns_except({})).value().to_vector();
  }

  std::string gzipped(std::string_view bytes) const {
    gzFile file = gzopen((scratch / "packed").c_str(), "wb");
    gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
    gzclose(file);
    return test::contents_of(scratch / "packed");
  }

  static std::string utf16(std::string_view ascii) {
    std::string wide = "\xFF\xFE";
    for (const char letter : ascii) wide += {letter, '\0'};
    return wide;
  }

  test::Scratch scratch;
};

TEST_F(Files, CsvReadsTheSameInAnyLocale) {
  NEEDS("CSV");
  const test::ForeignLocale locale;
  EXPECT_THAT(numbers("a,b\n1.125,1234.5\n"), ElementsAre(1.125, 1234.5));
}

TEST_F(Files, CsvAsPeopleSaveItReadsAsTheCleanFile) {
  NEEDS("CSV");
  const std::string clean = "size,price\n1.5,1200\n-2,0.25\n";
  for (const std::string& text : {
           clean,
           gzipped(clean),
           utf16("size\tprice\r\n1.5\t1200\r\n-2\t0.25\r\n"),
           "\xEF\xBB\xBFsize,price\r1.5,1200\r-2,0.25"s,
           "size;price\r\n1,5;1200\r\n-2;0,25\r\n"s,
           "size;price\n1,5;1.200\n\u22122;0,25\n"s,
           "size;price\n1,5;1\u00A0200,00\n-2;,25\n"s,
           "size|price\n+1.5|1.2E3\n-2.|25e-2\n"s,
           "sep=;\nsize;price\n1.5;1200\n-2;0.25\n"s,
           "\"size\",\"price\"\n\"1.5\",\"1,200\"\n\"-2\",\"0.25\"\n"s,
           "size,price\n\"1,5\",1200\n-2,\"0,25\"\n"s,
           "\n\nsize,price\n\n1.5,1200\n,\n  \n-2,0.25\n,,\n"s,
           "Homes\nsize,price\n1.5,1200\n-2,0.25\n"s,
           "Homes,\n,\nsize,price\n1.5,1200\n-2,0.25\n"s,
           "Homes, Lyon\n\nsize,price\n1.5,1200\n-2,0.25\n"s,
           "Year,2024\n\nsize,price\n1.5,1200\n-2,0.25\n"s,
           "Homes, flats, barns\nsize,price\n1.5,1200\n-2,0.25\n"s,
           "Homes, Lyon\nsize;price\n1,5;1200\n-2;0,25\n"s,
           "size,price,\n1.5,1200,\n-2,0.25,,\n"s,
           "\tsize\tprice\n\t1.5\t1200\n\t-2\t0.25\n"s,
           " SIZE , \"Price \"\n 1.5 ,\t1200\u00A0\n-2, 0.25 \n"s,
           ",size,price\n0,1.5,1200\n1,-2,0.25\n"s,
           "# size,price\n1.5,1200\n-2,0.25\n"s,
       }) {
    SCOPED_TRACE(text);
    EXPECT_THAT(numbers(text), ElementsAre(1.5, 1200, -2, 0.25));
    EXPECT_THAT(table(text).numbers({"price", "size"}).value().to_vector(), ElementsAre(1200, 1.5, 0.25, -2));
  }
}

TEST_F(Files, CsvThatIsAmbiguousOrWrongNamesTheLineAndTheCause) {
  NEEDS("CSV");
  const std::pair<std::string, const char*> cases[] = {
      {"", "a.csv: it is empty"},
      {"a,b\n", "a.csv: line 1: the header has no rows"},
      {"1,2\n3,4\n", "a.csv: line 1: the number \"1\" stands where a column's name should"},
      {"a,b\n1,2\n\n3\n", "a.csv: line 4: it has 1 cell, and the header on line 1 has 2"},
      {"a,b\n1,2\n3,4\n5,6,7\n", "line 4: it has 3 cells"},
      {"a\n1,5\n2,5\n", "line 2: it has 2 cells, and the line above has 1"},
      {"\"a\nb\",c\n1,2\n3,x\n", "line 4, column \"c\": \"x\" is not a number"},
      {"a,b\n1,\n", "line 2, column \"b\": \"\" is a missing value"},
      {"a;b\n1;1.234\n", "line 2, column \"b\": \"1.234\" could be a fraction or thousands"},
      {"a,b\n1,\"1,234\"\n", "could be a fraction or thousands"},
      {"a;b\n1;1.5\n2;2,5\n", "line 2 has a decimal point and line 3 has a decimal comma"},
      {"a,b\n1,1e999\n", "is not a value of float64"},
      {"a,b\n1,\"2\n3,4\n", "line 2: a quote is opened and never closed"},
      {"a,b\n1,\"2\"x\n3,\"4\"\n", "line 2: a quoted cell goes on after its quote"},
      {"a,a\n1,2\n", "more than one column is named \"a\""},
      {"a,b\n1,caf\xE9\n", "line 2: it is not UTF-8 text"},
      {"a,b\n1,2\n\0\0"s, "line 3: it has a zero byte"},
      {utf16("a,b\n1,2") + "x", "line 2: it is not UTF-16LE text"},
      {"PK\3\4", "it is a workbook"},
      {"a\n\"" + std::string((1 << 24) + 1, 'x'), "longer than 16 MiB"},
  };
  for (const auto& row : cases) EXPECT_FAILS(row.second, numbers(row.first));
  EXPECT_FAILS("no column is named \"c\": the columns are \"a\", \"b\"", table("a,b\n1,2").numbers({"c"}).value());
  EXPECT_EQ(datasets::read_csv(scratch / "absent").status().code(), ErrorCode::io);
  EXPECT_FAILS("cannot read", datasets::read_csv(scratch.path()).value());
  EXPECT_FAILS("holds nothing", datasets::Table().numbers({"a"}).value());
}

TEST_F(Files, CsvOptionsSettleWhatIsAmbiguous) {
  NEEDS("CSV");
  EXPECT_THAT(numbers("a,b\n1.234,TRUE\n"), ElementsAre(1.234, 1));
  EXPECT_THAT(numbers("a;b\n1.234;2\n", {.decimal = ','}), ElementsAre(1234, 2));
  EXPECT_THAT(numbers("a\n1,5\n", {.separator = ';'}), ElementsAre(1.5));
  EXPECT_THAT(numbers("a  b\n 1 \t 2\n", {.separator = ' '}), ElementsAre(1, 2));
  EXPECT_THAT(table("Title\n1,2\n3,4\n", {.header = false}).columns(), ElementsAre("0", "1"));
  EXPECT_THAT(numbers("2019,2020\n3,4\n", {.header = true}), ElementsAre(3, 4));
  EXPECT_THAT(table("x,y\na,b\n1,2\n", {.skip_lines = 1}).columns(), ElementsAre("a", "b"));
  EXPECT_THAT(numbers("a,b\n1,NA\n,2\n3\n", {.allow_missing = true}), test::near({1, NAN, NAN, 2, 3, NAN}));
  EXPECT_THAT(table("a\ncaf\xE9\n", {.encoding = "windows-1252"}).strings("a").value(), ElementsAre("caf\u00E9"));

  const auto whole = table("a,b,c\n9007199254740993,3.0,0.5\n");
  EXPECT_THAT(whole.numbers<std::int64_t>({"a", "b"}).value().to_vector(), ElementsAre(9007199254740993, 3));
  EXPECT_FAILS("\"0.5\" is not a value of int64", whole.numbers<std::int64_t>({"c"}).value());
}

TEST_F(Files, CsvRowsOfMissingCellsAreRows) {
  NEEDS("CSV");
  const CsvOptions missing{.allow_missing = true};
  for (const char* text : {"a\n1\n\"\"\n3\n", "a\n1\n\n3\n\n", "\na\r\n1\r\n \r\n3"}) {
    EXPECT_THAT(numbers(text, missing), test::near({1, NAN, 3})) << text;
  }
  for (const char* text : {"a,b\n1,2\n,\n5,6\n", "a\tb\n1\t2\n\t\n5\t6", "a;b\n1;2\n\"\";\"\"\n5;6\n",
                           "Title,\n,\na,b\n\n1,2\n , \n\n5,6\n,\n,\n", "a,b\n1,2\nNA,\n5,6"}) {
    EXPECT_THAT(numbers(text, missing), test::near({1, 2, NAN, NAN, 5, 6})) << text;
  }
  EXPECT_THAT(numbers("a,b\n,\n1,2\n", missing), test::near({NAN, NAN, 1, 2}));
  EXPECT_THAT(numbers("a\n\"\"\n1\n\"\"\n", missing), test::near({NAN, 1, NAN}));
  EXPECT_THAT(numbers("a b c\n1 \"\"  3\n", {.separator = ' ', .allow_missing = true}), test::near({1, NAN, 3}));
  const CsvOptions bare{.header = false, .allow_missing = true};
  EXPECT_THAT(numbers("\"\"\n1\n", bare), test::near({NAN, 1}));
  EXPECT_THAT(numbers("NA,\n1,2\n,\n3,4\n", bare), test::near({NAN, NAN, 1, 2, NAN, NAN, 3, 4}));
  EXPECT_THAT(numbers(",\n1,2\n", bare), test::near({NAN, NAN, 1, 2}));
  EXPECT_THAT(numbers("a\n\"\"\nNA\n3\n", missing), test::near({NAN, NAN, 3}));
  EXPECT_THAT(table("cat,\ndog,1\ncow,2\n", bare).strings("0").value(), ElementsAre("cat", "dog", "cow"));
  EXPECT_THAT(table("Pets,\n,\ndog,1\ncow,2\n", bare).strings("0").value(), ElementsAre("dog", "cow"));
  const auto words = table("a\nx\nNA\n?\nNone\n-\n", missing);
  EXPECT_THAT(words.labels("a").value().ids.to_vector(), ElementsAre(2, -1, -1, 1, 0));
  EXPECT_THAT(words.labels("a", {"NA", "x"}).value().ids.to_vector(), ElementsAre(1, 0, -1, -1, -1));
  EXPECT_THAT(table("a,b\nx,1\n,\ny,2", missing).labels("a").value().ids.to_vector(), ElementsAre(0, -1, 1));
  EXPECT_FAILS("line 3, column \"a\": \"\" is a missing value", numbers("a\n1\n\"\"\n3\n"));
}

TEST_F(Files, CsvTotalsAreNoSample) {
  NEEDS("CSV");
  EXPECT_THAT(table("pet,a,mean\ncat,1.5,1\ndog,2,3\nTotal,3.5,2\n").strings("pet").value(), ElementsAre("cat", "dog"));
  EXPECT_THAT(numbers("a;b\n1;0,33\n2;0,33\n;\nSUM:;0,66\n", {.allow_missing = true}), ElementsAre(1, 0.33, 2, 0.33));
  EXPECT_EQ(table("firm,a\nShell,1\nBP,2\nTotal,7\n").rows(), 3);
  EXPECT_EQ(table("loss,a\ntotal,1\npartial,2\ntotal,3\n").rows(), 3);
}

TEST_F(Files, CsvNeverJoinsAListOfNumbers) {
  NEEDS("CSV");
  for (const char* text : {"r g b\n255 128 100\n", "x y\n1 200\n", "x y\n1 200.5\n", "x y\n1 2\n"}) {
    EXPECT_FAILS("set separator to ' '", numbers(text));
  }
  EXPECT_FAILS("set separator to ' '", numbers("255 128 100\n", {.header = false}));
  for (const char* text : {"id,rgb\n1,255 128 100\n", "id,rgb\n1,10 128 100\n", "w;rgb\n0,5;255 128 100\n",
                           "w;rgb\n0,5;10 128 100\n1;20 200 255\n", "id,xyz\n1,10 128 100.5\n"}) {
    EXPECT_FAILS("could be several numbers or one", numbers(text));
  }
  EXPECT_THAT(table("id,rgb\n1,255 128 100\n2,0 0 0").labels("rgb").value().classes,
              ElementsAre("0 0 0", "255 128 100"));
  EXPECT_THAT(numbers("r g b\n255 128 100\n", {.separator = ' '}), ElementsAre(255, 128, 100));
  EXPECT_THAT(numbers("a;b;c\n1 200;255 128,5;255\u00A0128\n"), ElementsAre(1200, 255128.5, 255128));
  EXPECT_THAT(numbers("a;b\n1 234 567;1 234 567\n950;2 500 000\n"), ElementsAre(1234567, 1234567, 950, 2500000));
  EXPECT_THAT(numbers("a\n255 128\n", {.spaced_digits = true}), ElementsAre(255128));
}

TEST_F(Files, CsvTextColumnsAndLabels) {
  NEEDS("CSV");
  const auto pets = table("note,pet,legs,pair\n\"a, \"\"b\"\"\nc\",dog,10,Aa\n5\" tall,None,2,aa\n,dog,2.0,Aa\n");
  EXPECT_THAT(pets.strings("note").value(), ElementsAre("a, \"b\"\nc", "5\" tall", ""));
  EXPECT_THAT(pets.labels("pet").value().classes, ElementsAre("None", "dog"));
  EXPECT_THAT(pets.labels("pet", {"cat", "DOG", "None"}).value().ids.to_vector(), ElementsAre(1, 2, 1));
  EXPECT_THAT(pets.labels("legs").value().ids.to_vector(), ElementsAre(1, 0, 0));
  EXPECT_FAILS("line 2, column \"pet\": \"dog\" is not one of the 2", pets.labels("pet", {"cat", "None"}).value());
  EXPECT_FAILS("line 5, column \"note\": \"\" is a missing label", pets.labels("note").value());
  EXPECT_FAILS("in letter case alone", pets.labels("pair").value());
  EXPECT_THAT(pets.labels("pair", {"Aa", "aa"}).value().ids.to_vector(), ElementsAre(0, 1, 0));

  const auto [features, targets] = datasets::from_csv(scratch.write("b.csv", "a,y,b\n1,2,3\n4,5,6"), {"Y"}).value()[1];
  EXPECT_THAT(features.to_vector(), ElementsAre(4, 6));
  EXPECT_THAT(targets.to_vector(), ElementsAre(5));
}

TEST_F(Files, TextAndItsVocabulary) {
  const std::string text = "b\u00E9\na\U0001F600b";
  EXPECT_EQ(datasets::read_text(scratch.write("a.txt", "\uFEFFb\u00E9\r\na\U0001F600b")).value(), text);

  const datasets::Vocabulary vocabulary(text);
  EXPECT_EQ(vocabulary.characters(), "\nab\u00E9\U0001F600");
  EXPECT_THAT(vocabulary.encode(text).to_vector(), ElementsAre(2, 3, 0, 1, 4, 2));
  EXPECT_EQ(datasets::Vocabulary(vocabulary.characters()).decode(vocabulary.encode(text)), text);
  EXPECT_FAILS("lacks \"\u00E8\"", vocabulary.encode("a\u00E8"));
  EXPECT_FAILS("not UTF-8 at byte 1", vocabulary.encode("a\xC3"));
  EXPECT_FAILS("no token 5 among 5", vocabulary.decode(std::vector<std::int64_t>{5}));
}

TEST_F(Files, TextInUtf16) {
  NEEDS("ICONV");
  EXPECT_EQ(datasets::read_text(scratch.write("a.txt", utf16("a\r\rb"))).value(), "a\n\nb");
}

const std::string images = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\3\1\2\3\4\5\xFF"s;

TEST_F(Files, IdxPlainOrGzipped) {
  const std::string labels = scratch.write("labels", "\0\0\x0B\1\0\0\0\2\0\7\1\2"s);
  for (const std::string& bytes : {images, gzipped(images)}) {
    const auto [image, label] = datasets::from_idx<Shape<1, 1, 3>>(scratch.write("images", bytes), labels).value()[1];
    EXPECT_THAT(image.to_vector(), ElementsAre(4, 5, 255));
    EXPECT_EQ(label.item(), 258);
  }
  EXPECT_EQ(datasets::from_idx<Shape<3>>(scratch / "images", labels).value().size(), 2);
  EXPECT_EQ(datasets::read_idx<double>(scratch.write("real", "\0\0\x0D\0\xBF\xC0\0\0"s)).value().item(), -1.5);
  EXPECT_FAILS("the int16 value 258 cannot be read as uint8", datasets::read_idx(labels).value());
  EXPECT_FAILS("not images of [1, 28, 28]", datasets::from_idx<Shape<1, 28, 28>>(scratch / "images", labels).value());
  EXPECT_FAILS("not a label for each of the 2", datasets::from_idx(scratch / "images", scratch / "images").value());
}

TEST_F(Files, IdxThatIsDamagedIsRefused) {
  const auto read = [&](std::string_view bytes) { datasets::read_idx(scratch.write("bad", bytes)).value(); };
  for (const std::string& whole : {images, gzipped(images)}) {
    for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_FAILS("bad: truncated", read(whole.substr(0, size)));
  }
  std::string corrupt = gzipped(images);
  corrupt[corrupt.size() - 6] ^= 1;
  EXPECT_FAILS("corrupt", read(corrupt));
  EXPECT_FAILS("longer", read(images + "x"));
  EXPECT_FAILS("not an IDX file", read("<html>"));
  EXPECT_FAILS("9 axes", read("\0\0\x08\x09"s));
  EXPECT_FAILS("limit of 32 GiB", read("\0\0\x08\3"s + std::string(12, '\xFF')));
}

}  // namespace
