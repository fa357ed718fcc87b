//! An echo server and its client.
//!
//! ```text
//! echo server FOLDER ADDRESS        makes keys in FOLDER on its first run, then serves
//! echo client FOLDER ADDRESS TEXT   trusts FOLDER/authority.pem; uses PDK from its second run
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;
use std::time::SystemTime;
use std::{env, fs};

use kwaay_kemtls::*;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

type Outcome = Result<(), Box<dyn Error>>;

#[tokio::main]
async fn main() -> ExitCode {
    run().await.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run() -> Outcome {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [role, folder, address] if role == "server" => {
            serve(folder.as_ref(), address.parse()?).await
        }
        [role, folder, address, text] if role == "client" => {
            ask(folder.as_ref(), address.parse()?, text).await
        }
        _ => Err("usage: echo server FOLDER IP:PORT | echo client FOLDER IP:PORT TEXT".into()),
    }
}

async fn serve(folder: &Path, address: SocketAddr) -> Outcome {
    let (certificate, key) = (folder.join("server.pem"), folder.join("server.key"));
    if !certificate.exists() {
        fs::create_dir_all(folder)?;
        let validity = Validity::days_from(SystemTime::now(), 365)?;
        let authority = Authority::generate("Echo authority", Scheme::ml_dsa_65(), validity)?;
        fs::write(folder.join("authority.pem"), authority.certificate_pem())?;
        let names = [address.ip().to_string()];
        authority.issue_server(&names, Kem::default(), validity)?.save(&certificate, &key)?;
    }
    let acceptor = Acceptor::new(ServerConfig::new(Credentials::load(certificate, key)?));
    let listener = TcpListener::bind(address).await?;
    eprintln!("listening on {}", listener.local_addr()?);
    loop {
        let (socket, peer) = listener.accept().await?;
        let acceptor = acceptor.clone();
        tokio::spawn(async move {
            if let Err(error) = echo(&acceptor, socket).await {
                eprintln!("{peer}: {error}");
            }
        });
    }
}

async fn echo(acceptor: &Acceptor, socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut writer) = io::split(acceptor.accept(socket).await?);
    io::copy(&mut reader, &mut writer).await?;
    writer.shutdown().await
}

async fn ask(folder: &Path, address: SocketAddr, text: &str) -> Outcome {
    let connector = Connector::new(ClientConfig::new(Roots::load(folder.join("authority.pem"))?));
    let remembered = folder.join("remembered.pem");
    let known = Certificate::load(&remembered).ok();
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let mut stream = connector.connect(&address.ip().to_string(), known.as_ref(), socket).await?;

    let info = stream.info();
    eprintln!(
        "{} with {}, {} cryptographic bytes",
        info.mode, info.key_exchange, info.crypto_bytes
    );
    if let Some(certificate) = &info.peer_certificate {
        fs::write(remembered, certificate.to_pem())?;
    }
    stream.write_all(text.as_bytes()).await?;
    stream.shutdown().await?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    println!("{}", answer.escape_debug());
    Ok(())
}
