//! The sample CSV, as it is written and as people save it.

use emberwire_schema::csv::{Error, Options, Reader, Writer};
use emberwire_schema::time::DateOrder;
use emberwire_schema::{Body, Metric, Record};

const HEADER: &str = "time,device,temperature_global_c,temperature_gpu_c,temperature_memory_c,\
    power_w,utilization_percent,frequency_mhz,memory_used_mib";
const PLAIN: &str = "time,device,temperature_gpu_c,power_w,frequency_mhz\n\
    2026-06-18T22:40:52.000Z,0000:00:02.0,50.906,7.228,1013\n\
    2026-06-18T22:40:52.209Z,0000:00:02.0,,7.5,1012\n";

fn read(file: impl AsRef<[u8]>) -> Result<Vec<Record>, Error> {
    Reader::new(file.as_ref(), Options::default())?.collect()
}

fn write(records: &[Record], declare: bool) -> String {
    let mut writer = Writer::new(Vec::new());
    records.iter().filter(|_| declare).for_each(|record| writer.declare(record).unwrap());
    records.iter().for_each(|record| writer.write(record).unwrap());
    String::from_utf8(writer.finish().unwrap()).unwrap()
}

#[test]
fn a_file_comes_back_unchanged() {
    for rest in [
        "\n2026-06-08T22:40:52.000Z,0000:00:02.0,50.906,-0,,7.228,0,1013,1529\n",
        "\n1969-12-31T23:59:59.999Z,host,NaN,-inf,1e300,0.30000000000000004,-999,,\n",
        ",memory_size_bytes,Fan [rpm],node\n\
         2026-06-08T22:40:52.000Z,a,,,,,,,,9007199254740993,1200.12345,box-1\n\
         2026-06-08T22:40:53.000Z,\"b,\"\"c\",,,,,,,,,,箱\n",
        "\n",
    ] {
        let file = format!("{HEADER}{rest}");
        assert_eq!(write(&read(&file).unwrap(), true), file);
    }
}

#[test]
fn saved_forms_give_the_same_records() {
    let german = PLAIN.replace(',', ";").replace("50.9", "50,9").replace(";7.", ";7,");
    let reversed = |line: &str| line.rsplit(',').collect::<Vec<_>>().join(",") + "\n";
    let quoted = |line: &str| format!("\"{}\"\n", line.replace(',', "\",\""));
    for file in [
        format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
        PLAIN.replace('\n', "\r"),
        PLAIN.trim_end().into(),
        PLAIN.replace(',', "\t"),
        PLAIN.replace(',', ";"),
        PLAIN.replace(',', ", "),
        PLAIN.replace('\n', ",\n  \n,,,,\n"),
        PLAIN.replace("time,device,temperature_gpu_c", "TIME,Device ,Temperature GPU (°C)"),
        PLAIN.replace("7.228", "7.228 W").replace("1013", "\"1,013\"").replace(",,", ",n/a,"),
        PLAIN
            .replace("50.906", "\"50,906\"")
            .replace("7.228", "\"7,228\"")
            .replace("7.5", "\"7,5\""),
        PLAIN.lines().map(reversed).collect(),
        PLAIN.lines().map(quoted).collect(),
        format!("sep=,\nRack \"7,,\nTime,12:00\n\n{PLAIN}"),
        format!("```csv\n{PLAIN}```\n"),
        german.replace("1013", "1.013").replace("1012", "1\u{a0}012"),
        german,
    ] {
        assert_eq!(read(&file).unwrap(), read(PLAIN).unwrap(), "{file}");
    }
    let windows = b"time,device,temperature_gpu_c\n2026-06-18T00:00Z,a,51 \xb0C";
    let Body::Sample(sample) = &read(windows).unwrap()[0].body else { panic!("not a sample") };
    assert_eq!(sample.get(Metric::TEMPERATURE_GPU), Some(51.0));
}

#[test]
fn what_is_wrong_or_ambiguous_names_its_line_and_cause() {
    let row = |cells: &str| format!("time,device,frequency_mhz\r\n\r\n{cells}\r\n");
    for (file, message) in [
        (
            row("2026-06-18T00:00Z,a,\"1,013\""),
            "line 3, column frequency_mhz: \"1,013\" could have",
        ),
        (
            row("01/02/2026 10:00,a,1"),
            "line 3, column time: \"01/02/2026 10:00\" could have the day",
        ),
        (
            row("2026-06-18T00:00Z,a,1 GHz"),
            "line 3, column frequency_mhz: \"1 GHz\" is not a number",
        ),
        (row("2026-06-18T00:00Z,a,1,5"), "line 3: has 4 cells, but the header has 3"),
        (row("2026-06-18T00:00Z,a"), "line 3: has 2 cells"),
        (row("2026-06-18T00:00Z,\"a,1"), "line 3: opens a quote"),
        (row("Total,,1"), "line 3, column time: \"Total\" is not a time"),
        (
            PLAIN.replace("7.5", "\"7,5\""),
            "line 3, column power_w: \"7,5\" does not have the decimal",
        ),
        (PLAIN.replace("frequency_mhz", "Power W"), "line 1: column \"Power W\" repeats"),
        ("a,b\n1,2\n".into(), "found no header"),
        (String::new(), "the file is empty"),
    ] {
        let error = read(&file).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
    assert!(read(b"t\0i\0m\0e\0").unwrap_err().to_string().contains("not text"));
    assert!(read(b"PK\x03\x04\x14\0").unwrap_err().to_string().contains("workbook"));
    let long = row(&"x".repeat(70_000));
    assert_eq!(read(long).unwrap_err().to_string(), "line 3: is longer than 64 KiB");
}

#[test]
fn every_encoding_gives_the_same_records() {
    let rows = "2026-06-18T00:00Z;gpu;51;2\r\n".repeat(2000);
    let file = format!(
        "time;device;Temperature GPU (°C);Latency (µs)\r\n{rows}2026-06-18T00:01Z;Büro;52 °C;3\r\n"
    );
    let latin_1: Vec<u8> = file.chars().map(|c| u8::try_from(c).unwrap()).collect();
    let utf_16: Vec<u8> =
        format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let records = read(&file).unwrap();
    assert_eq!(records[2000].body.device(), "Büro");
    assert!(read(latin_1).unwrap() == records && read(utf_16).unwrap() == records);
}

#[test]
fn joined_files_keep_their_own_encodings() {
    let first = b"time,device,a (\xb5s),b (\xb5s)\n2026-06-18T00:00Z,B\xfcro,1,2\n";
    let second = "\u{feff}\"time\",device,power_w\n2026-06-18T00:01Z,箱,3\n".as_bytes();
    let records = read([first, second].concat()).unwrap();
    assert_eq!(Vec::from_iter(records.iter().map(|it| it.body.device())), ["Büro", "箱"]);
}

#[test]
fn the_date_order_comes_from_another_row_or_from_the_options() {
    let file = "time,device,power_w\n01/02/2026 10:00,a,1\n13/02/2026 10:00,a,1\n";
    assert_eq!(read(file).unwrap()[0].time.to_string(), "2026-02-01T10:00:00.000Z");
    let mut options = Options::default();
    options.times.date_order = Some(DateOrder::MonthFirst);
    let mut reader = Reader::new(file.as_bytes(), options).unwrap();
    assert_eq!(reader.next().unwrap().unwrap().time.to_string(), "2026-01-02T10:00:00.000Z");
    assert!(reader.next().unwrap().is_err());
}

#[test]
fn assumptions_are_noted_once() {
    let file = "time,power_w,Remarks\n2026-06-18 10:00,1,\"two\nlines\"\n2026-06-18 10:01,1,ok\n";
    let mut reader = Reader::new(file.as_bytes(), Options::default()).unwrap();
    assert_eq!(reader.by_ref().map(Result::unwrap).count(), 2);
    assert_eq!(reader.line(), 4);
    assert_eq!(
        reader.notes(),
        [
            "column \"Remarks\" holds no numbers: left out",
            "there is no `device` column: the device is device0",
            "times name no zone: read as UTC",
        ]
    );
}

#[test]
fn text_is_never_a_formula_or_an_escape_sequence() {
    let mut records = read("time,device,@sum,node\n2026-06-18T00:00Z,=1+1,-2,''-x\n").unwrap();
    let file = write(&records, true);
    assert!(
        file.ends_with(",'@sum,node\n2026-06-18T00:00:00.000Z,'=1+1,,,,,,,,-2,''-x\n"),
        "{file}"
    );
    let back = &read(&file).unwrap()[0];
    assert_eq!((&back.node, back.body.device()), (&records[0].node, "=1+1"));
    records[0].node = "\x1b[2J\n=1".into();
    assert!(write(&records, true).ends_with(",\\u{1b}[2J\\n=1\n"));
}

#[test]
fn a_late_column_starts_a_header_that_the_reader_follows() {
    let mut records = read(PLAIN).unwrap();
    records.extend(read("time,device,fan\n2026-06-19T00:00Z,b,900\n").unwrap());
    let streamed = write(&records, false);
    assert_eq!(streamed.matches("time,device").count(), 2);
    assert_eq!(write(&read(&streamed).unwrap(), true), write(&records, true));
}

#[test]
fn a_wide_row_is_read_in_groups() {
    let file = |metrics: usize| {
        let names: String = (0..metrics).map(|n| format!(",m{n}")).collect();
        let cells: String = (0..metrics).map(|n| format!(",{n}")).collect();
        format!("time,device{names}\n2026-06-18T00:00Z,rack{cells}\n")
    };
    let records = read(file(70)).unwrap();
    let addresses: Vec<_> = records.iter().map(|record| record.body.device()).collect();
    assert_eq!(addresses, ["rack", "rack#group2", "rack#group3"]);
    let Body::Sample(last) = &records[2].body else { panic!("not a sample") };
    assert_eq!((last.values.len(), last.get(Metric::custom("m69", "", 0))), (6, Some(69.0)));
    let error = read(file(1025)).unwrap_err().to_string();
    assert_eq!(error, "line 1: 1025 metrics, but a file has at most 1024");
}
