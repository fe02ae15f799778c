//! The zlib dictionary that SPDY/3 fixes for header blocks.

const WORDS: &str = "\
    options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,all\
    ow,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,conten\
    t-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modified-sinc\
    e,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenticate,pro\
    xy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,user-agent,vary,via,war\
    ning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,keep-alive,origin";

const TAIL: &str = "\
    100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Authoritativ\
    e Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden404 Not Found500 I\
    nternal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov De\
    c 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,application/x\
    ml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset\
    =iso-8859-1,utf-,*,enq=0.";

/// Each word has its length before it, as in a header block.
pub fn bytes() -> Vec<u8> {
    let words = WORDS.split(',').flat_map(|word| (word.len() as u32).to_be_bytes().into_iter().chain(word.bytes()));
    words.chain(TAIL.bytes()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_has_the_checksum_by_which_clients_name_it() {
        let mut zlib = flate2::Compress::new(flate2::Compression::fast(), true);
        assert_eq!(zlib.set_dictionary(&super::bytes()).unwrap(), 0xe3c6_a7c2);
    }
}
